"""The comparison of each published number with its reproduction.

The book's scorecard page states the rule for a verdict.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadylift.book.published import get_published_segments, load_published_numbers
from steadylift.book.show import format_heading
from steadylift.cache import cached
from steadylift.formatting import REGIME_NAMES, format_method_name, format_number
from steadylift.io.ids import hash_ids
from steadylift.papers.distillation import (
    describe_segments,
    find_representative_run,
    get_targeted_customers,
)
from steadylift.papers.local_errors import LeafStudy
from steadylift.papers.study import Study
from steadylift.papers.telco import count_telco_customers, load_telco
from steadylift.settings import Settings

KEY_COLUMNS = ["source", "group", "item", "measure"]


class _ReproducedNumber(NamedTuple):
    """The reproduction of the published number that the first four fields identify."""

    source: str
    group: str
    item: str
    measure: str
    ours: float
    spread: float  # Its standard error, or its standard deviation if it comes from one run.


class Tolerance(NamedTuple):
    """A number matches within `absolute`, or `relative` times the published value if larger."""

    absolute: float = 0
    relative: float = 0


# The six numbers of Panel A that the generator is calibrated to: the models for each measure.
GENERATOR_TARGETS = {"mean_ir": ["1", "3", "5", "7"], "target_jaccard": ["1", "7"]}
COMPARISON_VERDICTS = ["matches", "too noisy to tell", "differs"]
VERDICTS = [*COMPARISON_VERDICTS, "fitted", "input", "repeat", "zero", "not compared", "not run"]
DEFAULT_TOLERANCE = Tolerance(relative=0.02)
TOLERANCES = {
    "mean_ir": Tolerance(relative=0.1),
    "mean_qini": Tolerance(absolute=0.02),
    "uplift_at_10": Tolerance(absolute=0.02),
    "observed_uplift": Tolerance(absolute=0.02),
    "target_jaccard": Tolerance(absolute=0.05),
    "persuadable_jaccard": Tolerance(absolute=0.05),
    "win_share": Tolerance(absolute=0.05),
    "target_rate": Tolerance(absolute=0.05),
    "target_agreement": Tolerance(absolute=0.01),
    "target_fraction": Tolerance(absolute=0.01),
    "mean_uplift": Tolerance(absolute=0.0005, relative=0.1),
    "success_uplift": Tolerance(absolute=0.0005, relative=0.1),
    "failure_uplift": Tolerance(absolute=0.0005, relative=0.1),
    "failures": Tolerance(absolute=5, relative=0.1),
}
# The twelve numbers that each paper's argument depends on, as (group, item, measure).
HEADLINE_KEYS = {
    "Paper 1": [
        *(("semisynthetic", model, "mean_ir") for model in ("4", "2", "6", "1")),
        *(("semisynthetic", model, "win_share") for model in ("4", "2")),
        *(("semisynthetic", model, "target_jaccard") for model in ("4", "6", "5")),
        ("proxy", "1", "mean_ir"),
        ("proxy", "1", "target_jaccard"),
        ("proxy", "4", "mean_ir"),
    ],
    "Paper 2": [
        (radius, method, measure)
        for radius, measure in [
            ("", "failures"),
            ("", "mean_uplift"),
            ("", "failure_uplift"),
            ("1.25", "failures"),
            ("1.5", "failures"),
            ("2", "failures"),
        ]
        for method in ("classic", "add_split")
    ],
}


def collect_reproduced_numbers(study: Study, leaf_study: LeafStudy) -> pd.DataFrame:
    """Return the columns `ours` and `spread`, under the keys of the published numbers."""
    numbers = list(_iterate_paper_1_numbers(study))
    if leaf_study.real:
        numbers += _list_paper_2_numbers(leaf_study)
    return pd.DataFrame(numbers, columns=list(_ReproducedNumber._fields))


def apply_published_segments(study: Study, run: pd.Series) -> pd.DataFrame:
    """Describe the segments of paper 1's Table 5, on the test customers of one run."""
    customers = get_targeted_customers(study, run, _compute_segment_membership())
    masks = {leaf: is_member.to_numpy() for leaf, is_member in customers.features.items()}
    return describe_segments(customers, masks).rename(columns={"rule": "leaf"})


@cached
def apply_published_segments_by_run(study: Study) -> pd.DataFrame:
    """Describe the segments of Table 5 in every run of the model that won most often."""
    regime, model = find_representative_run(study.runs)[["regime", "model"]]
    runs = study.runs[(study.runs["regime"] == regime) & (study.runs["model"] == model)]
    return pd.concat(
        apply_published_segments(study, run).assign(seed=run["seed"]) for _, run in runs.iterrows()
    )


@cache
def _compute_segment_membership() -> pd.DataFrame:
    """Return a boolean column for each segment of Table 5, indexed by the hash of the Telco ID."""
    telco = load_telco()
    telco = telco.set_axis(hash_ids(telco.index))
    return pd.DataFrame({leaf: telco.eval(rule) for leaf, rule in get_published_segments().items()})


def _iterate_paper_1_numbers(study: Study) -> Iterator[_ReproducedNumber]:
    for measure, count in count_telco_customers().items():
        yield _ReproducedNumber("Paper 1, Table 2", "", "", measure, ours=count, spread=0)

    tables = {"Paper 1, Table 3": study.performance, "Paper 1, Table 4": study.stability}
    for source, table in tables.items():
        measures = [name for name in table if f"{name}_se" in table]
        for row in table.to_dict("records"):
            for measure in measures:
                yield _ReproducedNumber(
                    source=source,
                    group=row["regime"],
                    item=str(row["model"]),
                    measure=measure,
                    ours=row[measure],
                    spread=row[f"{measure}_se"],
                )

    # Table 5 reports a single run, so the value comes from one run and the spread from all.
    seed = find_representative_run(study.runs)["seed"]
    rules = get_published_segments()
    segments = apply_published_segments_by_run(study).melt(["seed", "leaf"], var_name="measure")
    for (leaf, measure), values in segments.set_index("seed").groupby(["leaf", "measure"])["value"]:
        yield _ReproducedNumber(
            "Paper 1, Table 5", rules[leaf], leaf, measure, ours=values[seed], spread=values.std()
        )


@cached
def _list_paper_2_numbers(study: LeafStudy) -> list[_ReproducedNumber]:
    """Return paper 2's numbers. They are cached, because no price affects them."""
    leaves = study.leaf_table
    counts = {
        "records": leaves["n"].sum(),
        "conversions": leaves["conversions"].sum(),
        "positive_leaves": np.sum(leaves["leaf_uplift"] > 0),
    }
    numbers = [
        _ReproducedNumber("Paper 2, text", "", "", measure, ours=count, spread=0)
        for measure, count in counts.items()
    ]
    runs = study.runs.loc["all_customers"].reset_index()
    for method, method_runs in runs[runs["radius"] > 0].groupby("method"):
        numbers += _average_over_errors(method_runs, "Paper 2, Table 1", "", method)
    source = "Paper 2, Table 2"
    for (radius, method), method_runs in runs.groupby(["radius", "method"]):
        group = f"{radius:g}"
        size = float(study.campaigns[method].sum())
        numbers += _average_over_errors(method_runs, source, group, method)
        numbers.append(
            _ReproducedNumber(source, group, method, "campaign_size", ours=size, spread=0.0)
        )
    return numbers


def _average_over_errors(
    runs: pd.DataFrame, source: str, group: str, method: str
) -> Iterator[_ReproducedNumber]:
    """Yield each measure's mean, with a standard error clustered by the simulated error."""
    uplift = runs["uplift"]
    is_failure = uplift < 0
    error_count = runs["error"].nunique()
    measures = {
        "mean_uplift": uplift,
        "failures": error_count * is_failure,
        "successes": error_count * ~is_failure,
        "success_uplift": uplift.mask(is_failure),
        "failure_uplift": uplift.where(is_failure),
    }
    for measure, values in measures.items():
        spread = values.groupby(runs["error"]).mean().sem()
        yield _ReproducedNumber(source, group, method, measure, ours=values.mean(), spread=spread)


def compare_with_published(
    reproduced: pd.DataFrame, settings: Settings, has_hillstrom: bool
) -> pd.DataFrame:
    """Return the scorecard: every published number, its reproduction, and a verdict.

    The column `nearness` is the verdict that a number would get if it counted as evidence.
    """
    scorecard = load_published_numbers().merge(reproduced, on=KEY_COLUMNS, how="left")
    scorecard["decimals"] = scorecard["printed"].str.partition(".")[2].str.len()
    tolerances = [TOLERANCES.get(measure, DEFAULT_TOLERANCE) for measure in scorecard["measure"]]
    absolute, relative = np.transpose(tolerances)
    tolerance = np.maximum(absolute, relative * scorecard["published"].abs())
    error = (scorecard["ours"] - scorecard["published"]).abs()
    # Two standard errors of a difference, if the published number is as noisy as ours.
    sampling_margin = 2 * np.sqrt(2) * scorecard["spread"]

    skipped = {
        "not run": scorecard["source"].str.startswith("Paper 2") & (not has_hillstrom),
        "not compared": np.full(len(scorecard), bool(settings.list_deviations())),
    }
    uninformative = _find_uninformative_numbers(scorecard, tolerance)
    close = {"matches": error <= tolerance + 1e-12, "too noisy to tell": error <= sampling_margin}
    scorecard["nearness"] = _select_first_verdict(skipped | close)
    scorecard["verdict"] = _select_first_verdict(skipped | uninformative | close)
    scorecard["quantity"] = [
        _format_quantity(key.source, key.group, key.item, key.measure)
        for key in scorecard[KEY_COLUMNS].itertuples(index=False)
    ]
    leading_columns = ["source", "quantity", "published", "ours", "verdict", "spread"]
    return scorecard[[*leading_columns, "nearness", "group", "item", "measure", "decimals"]]


def _find_uninformative_numbers(
    scorecard: pd.DataFrame, tolerance: pd.Series
) -> dict[str, pd.Series]:
    """Return masks, by verdict, of the numbers whose agreement is no evidence of replication."""
    source = scorecard["source"]
    group = scorecard["group"]
    item = scorecard["item"]
    measure = scorecard["measure"]

    targets = [(name, model) for name, models in GENERATOR_TARGETS.items() for model in models]
    is_fitted = pd.MultiIndex.from_arrays([measure, item]).isin(targets) & (group != "proxy")
    is_fitted |= measure == "positive_leaves"
    is_fitted |= (measure == "campaign_size") & (group == "0")

    is_input = (source == "Paper 1, Table 2") | measure.isin(["records", "conversions", "n"])
    is_input |= (item == "1") & (measure == "win_share")

    derived_measures = ["successes", "success_uplift", "campaign_size", "share", "targeted_n"]
    is_repeat = measure.isin(derived_measures) | (source == "Paper 2, Table 1")
    is_repeat |= (item == "1") & (measure == "persuadable_jaccard")

    is_zero = (scorecard["published"] == 0) & (scorecard["ours"].abs() <= tolerance)
    return {"fitted": is_fitted, "input": is_input, "repeat": is_repeat, "zero": is_zero}


def _select_first_verdict(masks: Mapping[str, Any]) -> NDArray[np.str_]:
    return np.select(list(masks.values()), list(masks), default="differs")


def count_verdicts(scorecard: pd.DataFrame) -> pd.DataFrame:
    """Count the numbers of each published table that got each verdict."""
    counts = pd.crosstab(scorecard["source"], scorecard["verdict"]).rename_axis(columns=None)
    return counts.loc[scorecard["source"].unique(), [name for name in VERDICTS if name in counts]]


def select_headline_numbers(scorecard: pd.DataFrame, paper: str) -> pd.DataFrame:
    """Return a paper's headline rows. A repeat gets a verdict, since its sources are not shown."""
    keys = HEADLINE_KEYS[paper]
    rows = scorecard[scorecard["source"].str.startswith(paper)]
    rows = rows.set_index(["group", "item", "measure"], drop=False)
    rows = rows.loc[rows.index.isin(keys)].loc[keys].reset_index(drop=True)
    is_repeat = rows["verdict"] == "repeat"
    return rows.assign(verdict=rows["verdict"].mask(is_repeat, rows["nearness"] + ", as a repeat"))


def compute_mean_errors(scorecard: pd.DataFrame) -> pd.DataFrame:
    """Return the mean absolute error of each main quantity, with and without fitted numbers."""
    rows = scorecard[
        scorecard["source"].isin(["Paper 1, Table 3", "Paper 1, Table 4", "Paper 2, Table 2"])
        & (scorecard["group"] != "0")
        & scorecard["measure"].isin(["mean_ir", "uplift_at_10", "target_jaccard", "failures"])
    ]
    error = (rows["ours"] - rows["published"]).abs()
    panel = rows["group"].map(REGIME_NAMES).fillna("Paper 2")
    quantity = (panel + ": " + rows["measure"].map(format_heading)).rename("quantity")
    errors = {"error": error, "error_without_fitted": error[rows["verdict"] != "fitted"]}
    return pd.DataFrame(errors).groupby(quantity, sort=False).mean()


def format_scorecard(scorecard: pd.DataFrame) -> pd.DataFrame:
    """Format published numbers as printed, and ours with one more digit unless they are counts."""
    printed_decimals = scorecard["decimals"]
    extended_decimals = printed_decimals.where(printed_decimals == 0, printed_decimals + 1)
    return scorecard[["quantity"]].assign(
        published=_format_values(scorecard["published"], printed_decimals),
        ours=_format_values(scorecard["ours"], extended_decimals),
        spread=_format_values(scorecard["spread"], extended_decimals),
        verdict=scorecard["verdict"],
    )


def _format_values(values: pd.Series, decimal_counts: pd.Series) -> list[str | None]:
    return [
        None if np.isnan(value) else format_number(value, f",.{decimal_count}f")
        for value, decimal_count in zip(values, decimal_counts, strict=True)
    ]


def _format_quantity(source: str, group: str, item: str, measure: str) -> str:
    heading = format_heading(measure)
    if group in REGIME_NAMES:
        return f"{REGIME_NAMES[group]}, Model {item}: {heading}"
    if source == "Paper 1, Table 5":
        return f"Leaf {item}: {heading}"
    if not item:
        return heading
    radius = f", radius {group}" if group else ""
    return f"{format_method_name(item)}{radius}: {heading}"
