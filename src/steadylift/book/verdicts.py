"""The papers' claims and the book's further questions, and the verdict on each.

`tests` is a data frame with columns `test`, `case`, `estimate`, `low` and `high`. `cases` is its
rows for one test.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from steadylift.formatting import (
    format_count,
    format_list,
    format_money,
    format_number,
    format_percent,
    format_points,
)
from steadylift.papers.claims import REPRODUCTION, STABLE_OVERLAP, TOLERATED_LOSS

TOO_NOISY = "too noisy to tell"
NOT_APPLICABLE = "not applicable"  # No case has an estimate, as when no target set makes money.
REPLICATION_RESULTS = {
    NOT_APPLICABLE: NOT_APPLICABLE,
    "yes": "replicated",
    "no": "not replicated",
    TOO_NOISY: "undecided",
    "not run": "not run",
}
_RETAINED_PERCENT = format_percent(1 - TOLERATED_LOSS)


class Claim(NamedTuple):
    """A paper's claim or a further question, tested by whether a quantity is above zero."""

    number: str
    statement: str
    source: str  # Where a paper makes the claim. Empty for a further question.
    quantity: str
    formatter: Callable[[float], str] = format_money


def _format_ratio(value: float) -> str:
    return format_number(value, ".2f")


def _format_share_difference(difference: float) -> str:
    """Format a difference of shares, clipped because an interval may extend beyond [-1, 1]."""
    return _format_ratio(min(max(difference, -1), 1))


# Keyed by the name of the test in `papers.claims`.
CLAIMS = {
    "beats_traditional": Claim(
        number="1",
        statement="Uplift models earn more than the traditional response model",
        source="Paper 1, section 5.1",
        quantity="Mean revenue of Models 2, 4, 5 and 6 minus Model 1's",
    ),
    "model_4_wins": Claim(
        number="2a",
        statement="Model 4 (four quadrants) is selected most often",
        source="Paper 1, section 5.3",
        quantity="Model 4's win share minus its strongest competitor's",
        formatter=_format_share_difference,
    ),
    "model_4": Claim(
        number="2b",
        statement="Model 4 has the highest revenue",
        source="Paper 1, section 5.1",
        quantity="Model 4's revenue minus its strongest competitor's",
    ),
    "trade_off": Claim(
        number="3a",
        statement="The model with the highest revenue is not the most stable",
        source="Paper 1, section 5.2",
        quantity="Jaccard index: best other model minus highest-revenue model",
        formatter=_format_ratio,
    ),
    "sar_reverses": Claim(
        number="3b",
        statement="Multiplying revenue by stability changes the best model",
        source="Paper 1, section 5.4",
        quantity="SAR: best other model minus highest-revenue model",
    ),
    "proxy": Claim(
        number="4",
        statement="The traditional model earns most when contract type is the treatment",
        source="Paper 1, section 6.2",
        quantity="Model 1's revenue minus its strongest competitor's",
    ),
    "segment": Claim(
        number="5",
        statement="The selected model targets most of one simple segment",
        source="Paper 1, section 5.5",
        quantity="Targeted share of paper 1's leaf 7, minus 0.5",
        formatter=_format_ratio,
    ),
    "add_split": Claim(
        number="6",
        statement="Spreading a campaign by “add split” makes it fail less often",
        source="Paper 2, Table 1",
        quantity="Classic's failure rate minus add split's",
        formatter=format_points,
    ),
    "beats_risk": Claim(
        number="A",
        statement="Do uplift models beat a churn-risk model?",
        source="",
        quantity="Mean revenue of Models 2, 4, 5 and 6 minus the churn-risk model's",
    ),
    "truth_not_needed": Claim(
        number="B",
        statement=f"Does choosing by estimates keep at least {_RETAINED_PERCENT} of the revenue?",
        source="",
        quantity=f"Revenue minus {_RETAINED_PERCENT} of that with the true effects",
    ),
    "cap_is_cheap": Claim(
        number="C",
        statement=f"Does the cap on contacts keep at least {_RETAINED_PERCENT} of the revenue?",
        source="",
        quantity=f"Revenue minus {_RETAINED_PERCENT} of that with no cap",
    ),
    "segments_stable": Claim(
        number="D",
        statement="Would a new pilot give the same segments?",
        source="",
        quantity=f"Cohen's kappa between pilots' rules, minus {STABLE_OVERLAP}",
        formatter=_format_ratio,
    ),
    "trial_beats_random": Claim(
        number="E",
        statement="On a real trial, does the procedure beat random targeting?",
        source="",
        quantity="Difference in profit per 1,000 customers",
    ),
    "trial_beats_everyone": Claim(
        number="F",
        statement="On a real trial, does it beat e-mailing everyone?",
        source="",
        quantity="Difference in profit per 1,000 customers",
    ),
    "add_split_honest": Claim(
        number="G",
        statement="Does add split fail less often with honest leaf effects?",
        source="",
        quantity="Classic's failure rate minus add split's",
        formatter=format_points,
    ),
}


def group_cases_by_sign(cases: pd.DataFrame) -> dict[str, list[str]]:
    """Group case names by whether the interval is above zero, below it, or neither."""
    is_supported = cases["low"] > 0
    is_contradicted = cases["high"] < 0
    masks = {
        "supported": is_supported,
        "contradicted": is_contradicted,
        "undecided": ~is_supported & ~is_contradicted & cases["estimate"].notna(),
        NOT_APPLICABLE: cases["estimate"].isna(),
    }
    return {result: list(cases["case"][mask]) for result, mask in masks.items() if mask.any()}


def get_answer(cases: pd.DataFrame) -> str:
    """Return the answer to a question, over all of its cases."""
    results = group_cases_by_sign(cases)
    if not results:
        return "not run"
    if "contradicted" in results:
        return "it depends" if "supported" in results else "no"
    if "supported" in results:
        return "in some cases" if "undecided" in results else "yes"
    return TOO_NOISY if "undecided" in results else NOT_APPLICABLE


def get_verdict(cases: pd.DataFrame) -> str:
    """Return the verdict on a claim. Generalisation is assessed only if the claim replicates."""
    is_reproduction = cases["case"] == REPRODUCTION
    replication = get_answer(cases[is_reproduction])
    if replication != "yes":
        return "did not replicate" if replication == "no" else replication
    verdicts = {
        "not run": "replicates",
        NOT_APPLICABLE: "replicates",
        "yes": "replicates, and generalises",
        "in some cases": "replicates, and generalises in part",
        TOO_NOISY: "replicates; too noisy to tell further",
    }
    generalisation = get_answer(cases[~is_reproduction])
    return verdicts.get(generalisation, "replicates, but does not generalise")


def tabulate_verdicts(tests: pd.DataFrame, names: Iterable[str] = CLAIMS) -> pd.DataFrame:
    """Return a row for each claim and question, indexed by the name of its test.

    `replication` is from the reconstructed specification, and `robustness` from the other cases.
    """
    rows = {}
    for name in names:
        claim = CLAIMS[name]
        cases = tests[tests["test"] == name]
        is_reproduction = cases["case"] == REPRODUCTION
        rows[name] = {
            "number": claim.number,
            "claim": claim.statement,
            "source": claim.source,
            "test": claim.quantity,
            "verdict": get_verdict(cases) if claim.source else get_answer(cases),
            "replication": REPLICATION_RESULTS[get_answer(cases[is_reproduction])],
            "robustness": _count_cases(cases[~is_reproduction]),
            "reconstructed": _format_estimate(cases[is_reproduction], claim),
        }
        if not claim.source:
            rows[name]["replication"] = None
    return pd.DataFrame.from_dict(rows, orient="index")


def _count_cases(cases: pd.DataFrame) -> str:
    """Return a phrase such as "supported in 1 and contradicted in 3 of 4 cases"."""
    if cases.empty:
        return "not tested"
    counts = [f"{result} in {len(names)}" for result, names in group_cases_by_sign(cases).items()]
    return f"{format_list(counts)} of {format_count(len(cases), 'case')}"


def describe_verdict(tests: pd.DataFrame, name: str) -> str:
    """Return a Markdown paragraph that concludes the test `name`."""
    claim = CLAIMS[name]
    row = tabulate_verdicts(tests, [name]).loc[name]
    if row["verdict"] == "not run":
        return f"**{claim.number}. {claim.statement}** (not run)"
    if not claim.source:
        answer = row["verdict"].capitalize()
        return f"**{claim.statement} {answer}.** A positive answer is {row['robustness']}."
    estimate = ""
    if pd.notna(row["reconstructed"]):
        estimate = f" {claim.quantity}: {row['reconstructed']}."
    return (
        f"**Claim {claim.number}: {claim.statement}.** Under the reconstructed specification it is "
        f"{row['replication']}.{estimate} Under the corrected specification it is "
        f"{row['robustness']}."
    )


def tabulate_evidence(tests: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return a row for each case of the tests in `names`, with its formatted interval."""
    rows = []
    for name in names:
        claim = CLAIMS[name]
        for case_name, case in tests[tests["test"] == name].groupby("case", sort=False):
            (result,) = group_cases_by_sign(case)
            rows.append((claim.number, case_name, _format_estimate(case, claim), result))
    return pd.DataFrame(rows, columns=["test", "case", "estimate", "result"])


def _format_estimate(cases: pd.DataFrame, claim: Claim) -> str | None:
    """Format the first case's estimate and interval, or return None if there is none."""
    if cases.empty or pd.isna(cases["estimate"].iloc[0]):
        return None
    estimate = claim.formatter(cases["estimate"].iloc[0])
    if pd.isna(cases["low"].iloc[0]):
        return f"{estimate} (too few runs for an interval)"
    low = claim.formatter(cases["low"].iloc[0]).removesuffix(" points")
    high = claim.formatter(cases["high"].iloc[0]).removesuffix(" points")
    return f"{estimate} ({low} to {high})"
