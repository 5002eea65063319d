"""The front page's abstract, its table of claims, and its map of the papers."""

import numpy as np
import pandas as pd

from steadylift.book.scorecard import COMPARISON_VERDICTS
from steadylift.book.verdicts import CLAIMS, tabulate_verdicts
from steadylift.formatting import format_interval, format_list, format_money
from steadylift.papers.claims import REPRODUCTION, TOP_MODELS
from steadylift.papers.sensitivity import Sensitivity
from steadylift.stats.estimates import estimate_mean

QUESTION = (
    "**Question.** A retention campaign should contact the customers whose behaviour it changes. "
    "That change is called uplift. Paper 1 (Pacella, Papadia and Giliberti, 2026) ranks seven "
    "targeting models by revenue and by how stable their selections are. Paper 2 (Oechsle, 2022) "
    "spreads a campaign over several segments to make it more robust. Do their findings hold?"
)
METHOD = (
    "**Method.** We reconstructed both studies from their text, choosing unstated details to fit "
    "the published numbers. We then retested each claim with confidence intervals, under corrected "
    "methods and in further scenarios."
)
HILLSTROM_NOTICE = "The test of Oechsle's claim was not run, because its data were not available."
ADVICE = (
    "**In practice.** Run a randomised pilot, and tune each model. Launch a selection only if, on "
    "held-out customers, it beats contacting everyone and nobody. Compare it with targeting by "
    "churn risk too."
)
# Each table and figure of the papers: its contents, and its page and anchor in the book.
LOCATIONS = {
    "Paper 1, Table 1": ("The seven models", "03_models", "table-models"),
    "Paper 1, Table 2": ("The Telco data", "01_data", "table-telco-profile"),
    "Paper 1, Table 3, Panel A": (
        "Revenue, simulated",
        "04_selection",
        "table-panel-a-as-published",
    ),
    "Paper 1, Table 3, Panel B": ("Revenue, proxy", "04_selection", "table-panel-b-as-published"),
    "Paper 1, Table 4": ("Stability", "05_stability", "table-stability-as-published"),
    "Paper 1, Table 5": ("Segments", "06_distillation", "table-published-segments"),
    "Paper 1, Figure 1": ("Profiles of the models", "05_stability", "figure-profile"),
    "Paper 1, Figure 2": ("Win shares", "04_selection", "figure-wins"),
    "Paper 1, Figure 3": ("Revenue against stability", "05_stability", "figure-tradeoff"),
    "Paper 1, Figure 4": ("Stability-adjusted revenue", "05_stability", "figure-risk-return"),
    "Paper 1, Figure 5": ("Segments’ uplift", "06_distillation", "figure-published-segment-uplift"),
    "Paper 2, Table 1": ("Failures", "07_leaf_selection", "table-leaf-summary-as-published"),
    "Paper 2, Table 2": (
        "Failures by radius",
        "07_leaf_selection",
        "table-leaf-selection-as-published",
    ),
    "Paper 2, Figure 1": ("Uplift under errors", "07_leaf_selection", "figure-uplift-boxes"),
}


def tabulate_paper_locations() -> pd.DataFrame:
    """Return a row for each item. Links are raw HTML, so a missing page cannot fail the build."""
    return pd.DataFrame(
        {
            "item": f'<a href="{page}.html#{anchor}">{item}</a>',
            "holds": contents,
            "chapter": int(page[:2]),
        }
        for item, (contents, page, anchor) in LOCATIONS.items()
    )


def format_abstract(tests: pd.DataFrame, scorecard: pd.DataFrame, regularisation: str) -> list[str]:
    """Return four paragraphs: the question, the method, the findings and the advice."""
    sentences = [
        _describe_claims(tests),
        "" if (tests["test"] == "add_split").any() else HILLSTROM_NOTICE,
        _describe_matches(scorecard),
        _describe_risk_baseline(tests[tests["test"] == "beats_risk"]),
        regularisation,
    ]
    return [QUESTION, METHOD, " ".join(["**Findings.**", *filter(None, sentences)]), ADVICE]


def describe_regularisation(sensitivity: Sensitivity, cost: float, is_brief: bool = False) -> str:
    """Compare the effect of Model 2's penalty with that of choosing among the leading models."""
    default_revenues = sensitivity.revenues["Penalty 1", cost]
    gain = estimate_mean(sensitivity.revenues["Penalty 1,000", cost][2] - default_revenues[2])
    spread = np.ptp(default_revenues[TOP_MODELS].mean())
    if gain.low > spread:
        conclusion = "Stronger regularisation gained more than choosing among the four best models."
    elif gain.low > 0:
        conclusion = "Stronger regularisation raised revenue."
    else:
        conclusion = "Stronger regularisation was not shown to raise revenue."
    if is_brief:
        return conclusion
    return (
        f"{conclusion} Raising Model 2's penalty from 1 to 1,000 changes its revenue by "
        f"{format_interval(gain.to_dict())}, with the 95% interval in brackets. At a penalty of 1, "
        f"the mean revenues of Models 2, 4, 5 and 6 lie within {format_money(spread)} of each "
        "other. The penalty of 1,000 was chosen with hindsight; chapter 9 reports models whose "
        "penalty is tuned on the training rows."
    )


def tabulate_claims(tests: pd.DataFrame) -> pd.DataFrame:
    """Return each of the papers' claims, with its replication and its robustness."""
    verdicts = tabulate_verdicts(tests, [name for name, claim in CLAIMS.items() if claim.source])
    verdicts["claim"] = verdicts["number"] + ". " + verdicts["claim"]
    return verdicts[["claim", "replication", "robustness"]]


def _describe_claims(tests: pd.DataFrame) -> str:
    claims = tabulate_claims(tests)
    claims = claims[claims["replication"] != "not run"]
    other_cases = tests[tests["test"].isin(claims.index) & (tests["case"] != REPRODUCTION)]
    replicated_count = (claims["replication"] == "replicated").sum()
    contradicted_count = (other_cases["high"] < 0).groupby(other_cases["test"]).any().sum()
    is_robust = (other_cases["low"] > 0).groupby(other_cases["test"]).all()
    statements = [f"“{CLAIMS[name].statement}”" for name in is_robust.index[is_robust]]
    robust_claims = f": {format_list(statements)}" if statements else ""
    return (
        f"Of {len(claims)} claims tested, {replicated_count} held on our reconstruction. Under "
        f"corrected methods, {contradicted_count} of the {len(claims)} failed in at least one "
        f"scenario, and {len(statements)} held in all{robust_claims}."
    )


def _describe_matches(scorecard: pd.DataFrame) -> str:
    results = scorecard[scorecard["verdict"].isin(COMPARISON_VERDICTS)]
    matches = results[results["verdict"] == "matches"]
    if matches.empty:
        return ""
    return (
        f"We match {len(matches)} of {len(results)} testable published numbers, and a single table "
        f"accounts for {matches['source'].value_counts().max()} of those matches."
    )


def _describe_risk_baseline(differences: pd.DataFrame) -> str:
    return (
        f"Uplift models beat targeting by churn risk in {(differences['low'] > 0).sum()} of "
        f"{len(differences)} simulated scenarios, and lost in {(differences['high'] < 0).sum()}."
    )
