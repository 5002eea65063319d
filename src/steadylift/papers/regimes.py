"""Paper 1, sections 4.1.1 and 4.1.2: two ways to define a treatment for Telco, which has none.

A regime is a callable that takes a seed and returns that run's `Experiment`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.experiment import Experiment
from steadylift.io.ids import hash_ids
from steadylift.papers.telco import is_month_to_month, load_telco, select_covariates
from steadylift.parallel import limit_threads
from steadylift.sampling import draw_uniform
lazy from steadylift.stats.regression import make_logistic

type Regime = Callable[[int], Experiment]

# The paper gives the sign with which each feature enters the uplift signal, but not its weight.
SIGNAL_SIGNS = {
    "month_to_month": +1,
    "fiber_optic": +1,
    "electronic_check": +1,
    "paperless_billing": +1,
    "one_year": -1,
    "two_year": -1,
    "tech_support": -1,
    "online_security": -1,
    "tenure": -1,
}
YES_NO_COLUMNS = [
    "partner",
    "dependents",
    "senior_citizen",
    "paperless_billing",
    "online_security",
    "tech_support",
]
WEAK_EFFECT_SCALE = 0.5  # Multiplies the effect in the scenario "weak".
# For the other scenarios, the correlation of their baseline log-odds with the original ones.
ALIGNMENTS = {"half_aligned": 0.5, "unaligned": 0.0, "opposed": -0.7}

TREATED_BOUNDS = (0.01, 0.95)  # Of p1, the retention probability under treatment (eq. 32).


@dataclass(frozen=True)
class Semisynthetic:
    """Real covariates with simulated treatment and outcomes.

    The fields are the parameters that section 4.1.1 leaves open.
    """

    effect_scale: float
    effect_sharpness: float
    signal_weights: tuple[float, ...]  # In the order of `SIGNAL_SIGNS`.
    contract_flag: bool = False
    scenario: str = "baseline"
    treated_share: float = 0.5
    # `scripts/calibrate.py` fits the remaining fields to six published numbers.
    baseline_shift: float = 0.18
    baseline_slope: float = 1.65
    thresholds: tuple[float, ...] = (0.9, -0.68, 2.39)  # Persuadable, high risk and sleeping dog.

    def __call__(self, seed: int) -> Experiment:
        telco = load_telco()
        return self.simulate(np.arange(len(telco)), hash_ids(telco.index), seed)

    def simulate(self, rows: IntArray, keys: HashArray, seed: int) -> Experiment:
        """Draw a treatment and an outcome for each of Telco's `rows`, by its key in `keys`."""
        features = select_covariates(load_telco(), self.contract_flag).iloc[rows]
        response = self.get_response().iloc[rows]
        treatment = draw_uniform(keys, seed, "treatment") < self.treated_share  # eq. 29
        retention_probability = np.where(treatment, response["p1"], response["p0"])
        outcome = draw_uniform(keys, seed, "outcome") < retention_probability  # eq. 33
        return Experiment(
            features,
            treatment,
            outcome,
            true_effect=response["effect"],
            propensity=self.treated_share,
            keys=keys,
        )

    def get_response(self) -> pd.DataFrame:
        """Return each Telco customer's `p0`, `p1` and `effect` (the CATE), and their components."""
        return _compute_shared_response(self).copy()

    def compute_baseline(self, features: pd.DataFrame, retained: pd.Series) -> pd.Series:
        """Compute η₀: the log-odds of a logistic regression of retention, shifted and rescaled."""
        X = features.to_numpy()
        log_odds = make_logistic().fit(X, retained).decision_function(X)
        mean = log_odds.mean()
        baseline = mean + self.baseline_shift + self.baseline_slope * (log_odds - mean)
        if self.scenario in ALIGNMENTS:
            return realign_baseline(
                pd.Series(baseline, features.index), features, ALIGNMENTS[self.scenario]
            )
        return pd.Series(baseline, features.index)


def realign_baseline(original: pd.Series, features: pd.DataFrame, alignment: float) -> pd.Series:
    """Return log-odds with the mean and variance of `original`, and correlation `alignment`."""
    aligned = standardise(original)
    household = features["partner"] + features["dependents"] - features["senior_citizen"]
    alternative = standardise(household) + features["monthly_charges"]
    # The least-squares residual is orthogonal to the original and to the uplift signal.
    design = np.column_stack([np.ones(len(original)), aligned, features[list(SIGNAL_SIGNS)]])
    coefficients = np.linalg.lstsq(design, alternative)[0]
    orthogonal = standardise(alternative - design @ coefficients)
    mixture = alignment * aligned + np.sqrt(1 - alignment**2) * orthogonal
    return original.mean() + original.std(ddof=0) * mixture


@cache
def _compute_shared_response(regime: Semisynthetic) -> pd.DataFrame:
    with limit_threads():
        return compute_true_response(load_telco(), regime)


def compute_true_response(telco: pd.DataFrame, regime: Semisynthetic) -> pd.DataFrame:
    """Evaluate equations 30 to 32 and 34 for each customer.

    Each soft component of equation 31 is a sigmoid of a standardised score minus its threshold.
    """
    customers = telco.sort_index()
    features = encode_generator_features(customers)
    log_odds = regime.compute_baseline(features, customers["retained"])

    signed_weights = pd.Series(SIGNAL_SIGNS) * list(regime.signal_weights)
    signal = standardise(features[list(SIGNAL_SIGNS)] @ signed_weights)

    def apply_soft_threshold(score: pd.Series, threshold: float) -> pd.Series:
        return expit(regime.effect_sharpness * (standardise(score) - threshold))

    persuadable_threshold, high_risk_threshold, sleeping_dog_threshold = regime.thresholds
    profile = features[["month_to_month", "fiber_optic", "electronic_check"]].sum(axis=1)
    persuadable = apply_soft_threshold(profile - features["tenure"], persuadable_threshold)
    high_risk = apply_soft_threshold(-log_odds, high_risk_threshold)
    sleeping_dog = apply_soft_threshold(log_odds, sleeping_dog_threshold)

    p0 = expit(log_odds)  # eq. 30
    delta = 0.18 * persuadable + 0.10 * signal - 0.08 * high_risk - 0.12 * sleeping_dog  # eq. 31
    effect_scale = regime.effect_scale * (WEAK_EFFECT_SCALE if regime.scenario == "weak" else 1)
    p1 = np.clip(p0 + effect_scale * delta, *TREATED_BOUNDS)  # eq. 32
    columns = {
        "signal": signal,
        "persuadable": persuadable,
        "high_risk": high_risk,
        "sleeping_dog": sleeping_dog,
        "p0": p0,
        "p1": p1,
        "effect": p1 - p0,  # eq. 34
    }
    return pd.DataFrame(columns).loc[telco.index]


def encode_generator_features(telco: pd.DataFrame) -> pd.DataFrame:
    """Return the indicators and standardised numeric features that the generator depends on."""
    indicators = telco[YES_NO_COLUMNS] == "Yes"
    return indicators.assign(
        month_to_month=is_month_to_month(telco),
        one_year=telco["contract"] == "One year",
        two_year=telco["contract"] == "Two year",
        fiber_optic=telco["internet_service"] == "Fiber optic",
        no_internet=telco["internet_service"] == "No",
        electronic_check=telco["payment_method"] == "Electronic check",
        tenure=standardise(telco["tenure"]),
        monthly_charges=standardise(telco["monthly_charges"]),
    ).astype(float)


def standardise(values: pd.Series) -> pd.Series:
    return (values - values.mean()) / values.std(ddof=0)


@dataclass(frozen=True)
class ContractProxy:
    """Real outcomes, with a month-to-month contract as the treatment. The seed has no effect."""

    contract_as_feature: bool
    contract_flag: bool = False  # Use the treatment indicator as a feature too.

    def __call__(self, seed: int) -> Experiment:
        telco = load_telco()
        treatment = is_month_to_month(telco)  # eq. 35
        features = select_covariates(telco, self.contract_flag)
        if not (self.contract_as_feature or self.contract_flag):
            features = features.drop(columns="contract")
        return Experiment(features, treatment, telco["retained"], ids=telco.index)


def estimate_propensity(
    features: FloatArray, treatment: BoolArray, train_rows: IntArray
) -> FloatArray:
    """Estimate the propensity ê(x) = P(T = 1 | x) by logistic regression.

    Paper 1 uses it for the inverse-propensity weights of equation 18.

    Parameters
    ----------
    features : ndarray of float, shape (n_customers, n_features)
        The encoded features.
    treatment : ndarray of bool, shape (n_customers,)
        Whether each customer was treated.
    train_rows : ndarray of int, shape (n_training_rows,)
        The indices of the rows to fit the regression to.

    Returns
    -------
    ndarray of float, shape (n_customers,)
        The estimate for every row, not clipped.

    Raises
    ------
    ValueError
        If the rows `train_rows` hold only one arm.

    Examples
    --------
    >>> treatment = np.array([True, True, True, False])
    >>> estimate_propensity(np.zeros((4, 1)), treatment, train_rows=np.arange(4)).round(2)
    array([0.75, 0.75, 0.75, 0.75])
    """
    model = make_logistic().fit(features[train_rows], treatment[train_rows])
    return model.predict_proba(features)[:, 1]
