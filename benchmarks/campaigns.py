"""Simulated campaigns on real covariates, and the real trials.

SteadyUplift was tuned on `DEVELOPMENT`. `HELD_OUT` was written at the same time, and is only for
reporting. Its "crossed" campaign is the exception: it motivated the screening of all feature pairs.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from steadylift import Experiment
from steadylift.papers.telco import load_telco


class TrialSource(NamedTuple):
    """A real trial's file under `STEADYLIFT_DATA`, with its column names and arm labels."""

    file_name: str
    treatment_column: str
    treated_label: str | int
    control_label: str | int
    outcome_column: str


POPULATION_SIZE = 2_500
TRIALS = {
    "Hillstrom, men’s, visits": TrialSource(
        "hillstrom.csv", "segment", "Mens E-Mail", "No E-Mail", "visit"
    ),
    "Hillstrom, women’s, visits": TrialSource(
        "hillstrom.csv", "segment", "Womens E-Mail", "No E-Mail", "visit"
    ),
    "Starbucks": TrialSource("trials/starbucks_train.csv", "Promotion", "Yes", "No", "purchase"),
    "Insurance": TrialSource("trials/information_train.csv.gz", "TREATMENT", 1, 0, "PURCHASE"),
    "Voting": TrialSource(
        "trials/gotv_social.csv.gz", "messages", "Neighbors", "Control", "primary2006"
    ),
}
INSTANCES = (1, 5, 9, 3, 7)  # Of ACIC 2016 and IHDP. All were used in developing SteadyUplift.
NON_FEATURE_COLUMNS = ["ID", "UNIQUE_ID", "visit", "conversion", "spend", "history_segment"]


@cache
def read_data_file(file_name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["STEADYLIFT_DATA"], file_name))


def load_real_trial(name: str) -> Experiment:
    source = TRIALS[name]
    table = read_data_file(source.file_name)
    table = table[table[source.treatment_column].isin([source.treated_label, source.control_label])]
    dropped_columns = [source.treatment_column, source.outcome_column, *NON_FEATURE_COLUMNS]
    features = table.drop(columns=dropped_columns, errors="ignore")
    is_treated = table[source.treatment_column] == source.treated_label
    outcome = table[source.outcome_column]
    return Experiment(features, is_treated, outcome, propensity=is_treated.mean())


class BenchmarkInstance(NamedTuple):
    features: pd.DataFrame
    treatment: np.ndarray
    potential_outcomes: np.ndarray  # Columns Y(0) and Y(1).
    cate: np.ndarray


def load_acic(instance: int) -> BenchmarkInstance:
    table = read_data_file(f"benchmarks/acic2016/zymu_{instance}.csv.gz")
    return BenchmarkInstance(
        features=read_data_file("benchmarks/acic2016/x.csv.gz"),
        treatment=table["z"].to_numpy(),
        potential_outcomes=table[["y0", "y1"]].to_numpy(),
        cate=(table["mu1"] - table["mu0"]).to_numpy(),
    )


def load_ihdp(instance: int) -> BenchmarkInstance:
    path = Path(os.environ["STEADYLIFT_DATA"], f"benchmarks/ihdp/{instance}.csv.gz")
    # Columns: treatment, factual outcome, counterfactual outcome, mu0, mu1, then the features.
    table = pd.read_csv(path, header=None)
    treatment = table[0].to_numpy()
    return BenchmarkInstance(
        features=table.iloc[:, 5:].add_prefix("x"),
        treatment=treatment,
        potential_outcomes=np.where(treatment[:, None], table[[2, 1]], table[[1, 2]]),
        cate=(table[4] - table[3]).to_numpy(),
    )


def split_benchmark(
    name: str, instance: int, use_published_arms: bool
) -> tuple[Experiment, pd.DataFrame, np.ndarray]:
    """Return a training experiment, and the features and CATE of a held-out tenth.

    Unless `use_published_arms`, treatment is reassigned at random with propensity 0.5.
    """
    data = load_acic(instance) if name == "ACIC 2016" else load_ihdp(instance)
    row_count = len(data.features)
    rng = np.random.default_rng([0, instance])
    if use_published_arms:
        treatment = data.treatment
        propensity = None
    else:
        propensity = 0.5
        treatment = (rng.random(row_count) < propensity).astype(int)
    is_test = rng.random(row_count) < 0.1
    outcome = data.potential_outcomes[np.arange(row_count), treatment]
    pilot = Experiment(
        data.features[~is_test], treatment[~is_test], outcome[~is_test], propensity=propensity
    )
    return pilot, data.features[is_test], data.cate[is_test]


@cache
def load_covariates(source: str) -> pd.DataFrame:
    if source == "Telco":
        return load_telco().drop(columns="retained").reset_index(drop=True)
    trial = next(name for name in TRIALS if name.startswith(source))
    return load_real_trial(trial).features.reset_index(drop=True)


def rank_transform(values: pd.Series) -> pd.Series:
    """Return percentile ranks in (0, 1], with 0.5 for a missing value."""
    return values.rank(pct=True).fillna(0.5)


def standardise(values: pd.Series) -> pd.Series:
    return ((values - values.mean()) / values.std()).clip(-3, 3).fillna(0)


def compute_bump(values: pd.Series, centre: float, width: float) -> pd.Series:
    return np.exp(-(((values - centre) / width) ** 2) / 2)


@dataclass(frozen=True)
class Campaign:
    """A simulated response surface for a binary outcome, on the covariates of `source`."""

    source: str
    pilot_size: int
    baseline: Callable  # Maps the covariates to the control response rate, p0.
    effect: Callable  # Maps the covariates and p0 to the CATE.
    treated_share: float = 0.5
    noise_column_count: int = 0

    def compute_response(self) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return the features, p0 and CATE of all rows, in a fixed shuffled order."""
        x = load_covariates(self.source).sample(frac=1, random_state=0).reset_index(drop=True)
        p0 = np.clip(self.baseline(x), 0.002, 0.98)
        p1 = np.clip(p0 + self.effect(x, p0), 0.002, 0.98)
        noise = np.random.default_rng(0).normal(size=(len(x), self.noise_column_count))
        features = x.join(pd.DataFrame(noise).add_prefix("noise_"))
        return features, p0.to_numpy(), (p1 - p0).to_numpy()

    def make_population(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the features and CATE of the evaluation rows."""
        features, _, cate = self.compute_response()
        return features[:POPULATION_SIZE], cate[:POPULATION_SIZE]

    def simulate_pilot(self, seed: int) -> Experiment:
        """Sample rows from outside the population, and draw their treatments and outcomes."""
        features, p0, cate = self.compute_response()
        rng = np.random.default_rng(seed)
        rows = rng.integers(POPULATION_SIZE, len(features), self.pilot_size)
        treated = rng.random(self.pilot_size) < self.treated_share
        outcome = rng.random(self.pilot_size) < p0[rows] + treated * cate[rows]
        return Experiment(features.iloc[rows], treated, outcome, propensity=self.treated_share)


def compute_retention_rate(x):
    is_monthly = x.contract == "Month-to-month"
    has_fibre = x.internet_service == "Fiber optic"
    return expit(1.2 - 1.0 * is_monthly - 0.6 * has_fibre + 0.5 * standardise(x.tenure))


def compute_visit_rate(x):
    return expit(
        -1.6 - 0.3 * standardise(x.recency) + 0.8 * rank_transform(x.history) - 0.4 * x.newbie
    )


def compute_purchase_rate(x):
    return expit(-1.0 + 0.3 * standardise(x.V2) - 0.3 * x.V4 + 0.15 * x.V6)


def compute_uptake_rate(x):
    return expit(
        -1.8
        + 1.4 * rank_transform(x.N_OPEN_REV_ACTS)
        + 0.3 * standardise(x.AGE)
        - 0.4 * x.D_REGION_A
    )


def compute_turnout_rate(x):
    return expit(-1.1 + 0.7 * x.primary2004 - 0.25 * standardise(x.yearofbirth))


def compute_logit_shift_effect(p0, logit_shift):
    return expit(np.log(p0 / (1 - p0)) + logit_shift) - p0


def sum_signed_ranks(x, columns, signs):
    ranks = [standardise(rank_transform(x.iloc[:, column])) for column in columns]
    return standardise(sum(sign * rank for sign, rank in zip(signs, ranks, strict=True)))


DEVELOPMENT = {
    "smooth": Campaign(
        "Hillstrom",
        12_000,
        compute_visit_rate,
        lambda x, p0: 0.05 + 0.12 * rank_transform(x.history) - 0.1 * rank_transform(x.recency),
    ),
    "sparse": Campaign(
        "Insurance",
        7_000,
        compute_uptake_rate,
        lambda x, p0: 0.16 * rank_transform(x.RATIO_BAL_TO_HI_CRDT) ** 2,
    ),
    "threshold": Campaign(
        "Starbucks", 10_000, compute_purchase_rate, lambda x, p0: 0.12 * (x.V3 > 1.1)
    ),
    "interaction": Campaign(
        "Telco",
        6_000,
        compute_retention_rate,
        lambda x, p0: 0.18 * (x.payment_method == "Electronic check") * (x.tenure < 20) - 0.02,
    ),
    "non-monotone": Campaign(
        "Voting",
        12_000,
        compute_turnout_rate,
        lambda x, p0: 0.13 * compute_bump(x.yearofbirth, 1958, 6),
    ),
    "tied to risk": Campaign(
        "Telco", 6_000, compute_retention_rate, lambda x, p0: 0.3 * (1 - p0) - 0.04
    ),
    "rare": Campaign(
        "Starbucks",
        40_000,
        lambda x: compute_purchase_rate(x) / 25,
        lambda x, p0: 0.018 * (x.V4 == 2) * x.V5.isin([1, 3]) * (1.2 - rank_transform(x.V3)),
    ),
    "unequal arms": Campaign(
        "Hillstrom",
        15_000,
        compute_visit_rate,
        lambda x, p0: 0.08 * x.womens + 0.08 * (x.zip_code == "Rural"),
        treated_share=0.9,
    ),
    "useless columns": Campaign(
        "Starbucks",
        10_000,
        compute_purchase_rate,
        lambda x, p0: 0.04 * standardise(x.V2) + 0.08 * (x.V1 == 0),
        noise_column_count=40,
    ),
    "irregular baseline": Campaign(
        "Starbucks",
        10_000,
        lambda x: 0.4 + 0.2 * np.sin(1.5 * x.V2) * np.sign(x.V3) + 0.1 * (x.V1 + x.V6).mod(2),
        lambda x, p0: 0.14 * expit(-3 * x.V3) * (x.V7 == 2),
    ),
    "diagonal": Campaign(
        "Starbucks",
        12_000,
        compute_purchase_rate,
        lambda x, p0: 0.15 * compute_bump(standardise(x.V2) + standardise(x.V3), 0.5, 0.6),
    ),
    "dense": Campaign(
        "Insurance",
        7_000,
        compute_uptake_rate,
        lambda x, p0: 0.05 + 0.05 * sum_signed_ranks(x, [0, 2, 6, 15, 29, 38, 56, 57], [1, -1] * 4),
    ),
    "three-way": Campaign(
        "Hillstrom",
        15_000,
        compute_visit_rate,
        lambda x, p0: 0.16 * (x.recency > 4) * (x.channel != "Phone") * (x.mens == 1),
    ),
    "odds shift": Campaign(
        "Insurance",
        7_000,
        compute_uptake_rate,
        lambda x, p0: compute_logit_shift_effect(p0, 0.5 + 0.3 * x.D_DEPTCARD),
    ),
}

HELD_OUT = {
    "smooth": Campaign(
        "Telco",
        6_000,
        compute_retention_rate,
        lambda x, p0: 0.03 + 0.045 * standardise(x.monthly_charges) - 0.04 * standardise(x.tenure),
    ),
    "sparse": Campaign(
        "Insurance", 7_000, compute_uptake_rate, lambda x, p0: 0.14 * expit((40 - x.AGE) / 4)
    ),
    "threshold": Campaign(
        "Hillstrom",
        12_000,
        compute_visit_rate,
        lambda x, p0: 0.09 * (x.history > 350) + 0.05 * (x.recency <= 3),
    ),
    "interaction": Campaign(
        "Starbucks", 10_000, compute_purchase_rate, lambda x, p0: 0.15 * (x.V2 > 31) * (x.V6 <= 2)
    ),
    "non-monotone": Campaign(
        "Telco",
        6_000,
        compute_retention_rate,
        lambda x, p0: 0.16 * (2 * rank_transform(x.monthly_charges) - 1) ** 2 - 0.03,
    ),
    "tied to risk": Campaign(
        "Voting", 12_000, compute_turnout_rate, lambda x, p0: 0.35 * p0 - 0.04
    ),
    "rare": Campaign(
        "Hillstrom",
        40_000,
        lambda x: compute_visit_rate(x) / 18,
        lambda x, p0: p0 * (0.2 + 1.1 * x.newbie * x.womens),
    ),
    "unequal arms": Campaign(
        "Voting",
        20_000,
        compute_turnout_rate,
        lambda x, p0: 0.1 * rank_transform(x.yearofbirth) + 0.07 * (x.hhsize == 1),
        treated_share=0.12,
    ),
    "useless columns": Campaign(
        "Hillstrom",
        12_000,
        compute_visit_rate,
        lambda x, p0: 0.09 * (x.channel == "Web") + 0.09 * rank_transform(x.recency) - 0.03,
        noise_column_count=50,
    ),
    "irregular baseline": Campaign(
        "Hillstrom",
        12_000,
        lambda x: (
            0.35
            + 0.15 * np.sin(25 * rank_transform(x.history))
            + 0.12 * np.cos(2.5 * x.recency + 3 * x.mens)
        ),
        lambda x, p0: 0.07 * x.newbie + 0.08 * (x.zip_code == "Urban") - 0.02,
    ),
    "ring": Campaign(
        "Starbucks",
        12_000,
        compute_purchase_rate,
        lambda x, p0: 0.16 * compute_bump(np.hypot(standardise(x.V2), standardise(x.V3)), 1.0, 0.3),
    ),
    "twisted": Campaign(
        "Telco",
        6_000,
        compute_retention_rate,
        lambda x, p0: (
            0.1 * np.sin(5 * rank_transform(x.tenure) + 4 * rank_transform(x.monthly_charges))
        ),
    ),
    "dense": Campaign(
        "Telco",
        6_000,
        compute_retention_rate,
        lambda x, p0: 0.04 * (x.iloc[:, [2, 3, 6, 8, 9, 12, 15]] == "Yes").sum(axis=1) - 0.08,
    ),
    "crossed": Campaign(
        "Insurance",
        7_000,
        compute_uptake_rate,
        lambda x, p0: (
            0.05
            + 0.06 * standardise(rank_transform(x.AGE)) * standardise(rank_transform(x.N_INQUIRIES))
        ),
    ),
}
