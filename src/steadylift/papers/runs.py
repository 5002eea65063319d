"""Paper 1, section 4.2 and Algorithm 1, lines 1 to 6: split, fit and score in each run.

Nothing here depends on a price, so a new value, cost or fraction refits no model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.errors import InputError
from steadylift.experiment import Experiment
from steadylift.hashing import hash_integers
from steadylift.papers.regimes import ContractProxy, Regime, Semisynthetic, estimate_propensity
from steadylift.parallel import map_parallel
from steadylift.sampling import rank_descending, select_top_fraction, split_train_validation_test
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.learners import Label, Learner, clone_with_seed, fit_learner

type Runs = dict[str, list[Run]]  # Keyed by the regime's name.
type Split = tuple[IntArray, IntArray, IntArray]  # The training, validation and test rows.

MIN_QUADRANT_SIZE = 2  # Training rows for each combination of treatment and outcome.
PROPENSITY_BOUNDS = (0.05, 0.95)  # For estimated propensities. A known one is never clipped.


@dataclass(frozen=True)
class ScoredSample:
    """A run's validation or test customers, with every model's scores."""

    keys: HashArray
    treatment: BoolArray
    outcome: BoolArray
    propensity: FloatArray
    true_effect: FloatArray | None
    scores: FloatArray  # Shape (n_models, n_customers).
    order: IntArray  # The same shape: each model's customer indices, by descending score.
    estimated_effect: FloatArray | None = None  # AIPW scores, where `true_effect` is withheld.

    @property
    def effect(self) -> FloatArray | None:
        return self.estimated_effect if self.true_effect is None else self.true_effect


@dataclass(frozen=True)
class Run:
    """The held-out scores of every model for one seed."""

    seed: int
    models: list[Label]
    estimates_uplift: list[bool]  # For each model. False for a baseline such as Model 1.
    validation: ScoredSample
    test: ScoredSample

    def to_frames(self, part: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the "validation" or "test" customers, and their scores with a column per model.

        The rows are in tie-breaking order, so a stable sort gives a model's ranking.
        """
        sample = getattr(self, part)
        columns = ["treatment", "outcome", "propensity", "true_effect"]
        customers = pd.DataFrame({name: getattr(sample, name) for name in columns}, sample.keys)
        scores = pd.DataFrame(sample.scores.T, index=sample.keys, columns=self.models)
        tie_order = rank_descending(np.zeros(len(scores)), sample.keys, self.seed)
        return customers.dropna(axis="columns").iloc[tie_order], scores.iloc[tie_order]

    def select_targets(self, model: Label, fraction: float) -> BoolArray:
        """Return a mask of the test customers in a model's target set (eq. 3 and 4)."""
        return select_top_fraction(self.test.order[self.models.index(model)], fraction)

    def select_persuadables(self, model: Label, fraction: float) -> BoolArray:
        """Return a mask of the targets with positive predicted uplift (eq. 5).

        For a model that does not estimate uplift, this is the whole target set.
        """
        model_index = self.models.index(model)
        is_targeted = self.select_targets(model, fraction)
        is_targeted[self.test.order[model_index, self.count_persuadables()[model_index] :]] = False
        return is_targeted

    def count_persuadables(self) -> IntArray:
        """Count each model's test customers with positive predicted uplift, or else all of them."""
        positive_counts = np.count_nonzero(self.test.scores > 0, axis=1)
        return np.where(self.estimates_uplift, positive_counts, len(self.test.keys))


def join_runs(*selections: tuple[Run, Sequence[Label]]) -> Run:
    """Combine the named models of several runs on the same customers into one run."""
    sources = [(run, run.models.index(model)) for run, models in selections for model in models]
    first_run, _ = sources[0]

    def join_samples(part: str) -> ScoredSample:
        scores = np.array([getattr(run, part).scores[index] for run, index in sources])
        order = np.array([getattr(run, part).order[index] for run, index in sources])
        return replace(getattr(first_run, part), scores=scores, order=order)

    return Run(
        seed=first_run.seed,
        models=[run.models[index] for run, index in sources],
        estimates_uplift=[run.estimates_uplift[index] for run, index in sources],
        validation=join_samples("validation"),
        test=join_samples("test"),
    )


def join_by_seed(first_runs: list[Run], second_runs: list[Run]) -> list[Run]:
    """Combine all the models of two lists of runs, which have the same seeds and customers."""
    return [
        join_runs((first, first.models), (second, second.models))
        for first, second in zip(first_runs, second_runs, strict=True)
    ]


def score_runs(
    regime: Regime,
    learners: Mapping[Label, Learner],
    seeds: range,
    workers: int,
    train_size: int = 0,
) -> list[Run]:
    job = partial(score_run, regime, learners, train_size=train_size)
    return map_parallel(job, seeds, workers, "Fitting")


def score_run(
    regime: Regime, learners: Mapping[Label, Learner], seed: int, train_size: int = 0
) -> Run:
    experiment, split = prepare_run(regime, seed, train_size)
    return score_split(experiment, learners, seed, split)


def prepare_run(regime: Regime, seed: int, train_size: int) -> tuple[Experiment, Split]:
    experiment = regime(seed)  # line 3
    if not isinstance(experiment, Experiment):
        raise InputError(f"A regime must return an Experiment, not {type(experiment).__name__}.")
    experiment.require_two_arm_binary_design("run_study")
    split = split_train_validation_test(experiment.keys, seed)  # line 4
    return resize_training_set(regime, experiment, split, train_size, seed)


def resize_training_set(
    regime: Regime, experiment: Experiment, split: Split, train_size: int, seed: int
) -> tuple[Experiment, Split]:
    """Give a split `train_size` training rows, or leave it unchanged if that is 0.

    A smaller training set is a random subset. For a larger one, the semisynthetic regime repeats
    its training customers with new treatments and outcomes. The contract proxy has real outcomes,
    so it keeps the rows that it has. The validation and test sets never change.
    """
    train_rows, validation_rows, test_rows = split
    if not train_size:
        return experiment, split
    if train_size <= len(train_rows) or isinstance(regime, ContractProxy):
        return experiment, (train_rows[:train_size], validation_rows, test_rows)
    if not isinstance(regime, Semisynthetic):
        raise InputError(
            f"train_size is {train_size:,}, but the data have only {len(train_rows):,} training "
            "rows. Only the semisynthetic regime can simulate more."
        )
    repeated_rows = np.resize(train_rows, train_size - len(train_rows))
    copy_numbers = np.arange(1, len(repeated_rows) + 1, dtype=np.uint64)
    copy_keys = hash_integers(experiment.keys[repeated_rows] + copy_numbers)
    rows = np.r_[np.arange(len(experiment)), repeated_rows]
    enlarged = regime.simulate(rows, np.r_[experiment.keys, copy_keys], seed)
    train_rows = np.r_[train_rows, np.arange(len(experiment), len(rows))]
    return enlarged, (train_rows, validation_rows, test_rows)


def score_split(
    experiment: Experiment,
    learners: Mapping[Label, Learner],
    seed: int,
    split: Split,
) -> Run:
    """Lines 5 and 6: fit on the training rows of `split`; score its validation and test rows."""
    train_rows, validation_rows, test_rows = split
    train_treatment = experiment.treatment[train_rows]
    train_outcome = experiment.outcome[train_rows]
    _check_quadrant_sizes(train_treatment, train_outcome, seed)

    encoding = fit_encoding(experiment.features.iloc[train_rows])
    features = encode_features(experiment.features, encoding)
    propensity = experiment.propensity
    if propensity is None:
        propensity = estimate_propensity(
            features.to_numpy(), experiment.treatment, train_rows=np.r_[train_rows, validation_rows]
        )
        propensity = propensity.clip(*PROPENSITY_BOUNDS)  # eq. 19

    train_features = _take_read_only_rows(features, train_rows)
    models = {label: clone_with_seed(learner, seed) for label, learner in learners.items()}
    for model in models.values():
        # Each model gets new arrays and a shallow copy of the frame, since it may mutate them.
        fit_learner(
            model,
            train_features.copy(deep=False),
            train_outcome.astype(int),
            treatment=train_treatment.astype(int),
            propensity=propensity[train_rows],
        )

    held_out_features = _take_read_only_rows(features, np.r_[validation_rows, test_rows])
    scores = [
        _predict_scores(label, model, held_out_features.copy(deep=False))
        for label, model in models.items()
    ]
    validation_scores, test_scores = np.hsplit(np.array(scores), [len(validation_rows)])
    return Run(
        seed=seed,
        models=list(models),
        estimates_uplift=[getattr(model, "estimates_uplift", True) for model in models.values()],
        validation=_make_sample(experiment, propensity, validation_rows, validation_scores, seed),
        test=_make_sample(experiment, propensity, test_rows, test_scores, seed),
    )


def _make_sample(
    experiment: Experiment, propensity: FloatArray, rows: IntArray, scores: FloatArray, seed: int
) -> ScoredSample:
    keys = experiment.keys[rows]
    return ScoredSample(
        keys=keys,
        treatment=experiment.treatment[rows],
        outcome=experiment.outcome[rows],
        propensity=propensity[rows],
        true_effect=None if experiment.true_effect is None else experiment.true_effect[rows],
        scores=scores,
        order=rank_descending(scores, keys, seed).astype(np.int32),
    )


def _take_read_only_rows(features: pd.DataFrame, rows: IntArray) -> pd.DataFrame:
    """Return `rows` under a new index, so that no learner sees the input's row order."""
    values = features.to_numpy().T.take(rows, axis=1)
    # Learners share this buffer, so pandas and scikit-learn must copy it before any write.
    values.flags.writeable = False
    return pd.DataFrame(values.T, columns=features.columns, copy=False)


def _predict_scores(label: Label, model: Learner, features: pd.DataFrame) -> FloatArray:
    scores = np.asarray(model.predict(features), dtype=float)
    row_count = len(features)
    if scores.shape not in {(row_count,), (row_count, 1)}:
        raise InputError(
            f"Learner {label!r} must return one score per customer from predict(), but returned "
            f"an array of shape {scores.shape} for {row_count:,} customers."
        )
    if not np.isfinite(scores).all():
        raise InputError(
            f"Learner {label!r} returned scores that are missing or infinite. Its predict() must "
            "return finite numbers."
        )
    return scores.ravel()


def _check_quadrant_sizes(treatment: BoolArray, outcome: BoolArray, seed: int) -> None:
    counts = np.bincount(2 * treatment + outcome, minlength=4)
    if counts.min() < MIN_QUADRANT_SIZE:
        treatment_value, outcome_value = divmod(int(counts.argmin()), 2)
        raise InputError(
            f"The training rows of seed {seed} hold {counts.min()} customers with treatment "
            f"{treatment_value} and outcome {outcome_value}. Each arm needs at least "
            f"{MIN_QUADRANT_SIZE} of each outcome, so a rare outcome needs a larger trial."
        )
