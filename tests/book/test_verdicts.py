import numpy as np
import pandas as pd
import pytest

from steadylift.book.front import format_abstract, tabulate_claims
from steadylift.book.verdicts import (
    describe_verdict,
    get_answer,
    get_verdict,
    tabulate_evidence,
    tabulate_verdicts,
)

POSITIVE = (1, 2)
NEGATIVE = (-2, -1)
SPANS_ZERO = (-1, 1)


def make_cases(test, reproduction=None, **other_cases):
    """Return one test's rows, from an interval for each case."""
    intervals = {"Reconstructed": reproduction} if reproduction else {}
    intervals |= other_cases
    rows = [(test, case, (low + high) / 2, low, high) for case, (low, high) in intervals.items()]
    return pd.DataFrame(rows, columns=["test", "case", "estimate", "low", "high"])


@pytest.mark.parametrize(
    ("reproduction", "other_cases", "expected"),
    [
        (POSITIVE, [], "replicates"),
        (POSITIVE, [POSITIVE, POSITIVE], "replicates, and generalises"),
        (POSITIVE, [POSITIVE, SPANS_ZERO], "replicates, and generalises in part"),
        (POSITIVE, [POSITIVE, NEGATIVE], "replicates, but does not generalise"),
        (POSITIVE, [SPANS_ZERO], "replicates; too noisy to tell further"),
        (NEGATIVE, [POSITIVE], "did not replicate"),
        (SPANS_ZERO, [POSITIVE], "too noisy to tell"),
        ((np.nan, np.nan), [], "not applicable"),
        (None, [], "not run"),
    ],
)
def test_verdict_requires_replication_before_generalisation(reproduction, other_cases, expected):
    assert (
        get_verdict(
            make_cases("model_4", reproduction, **dict(zip("ab", other_cases, strict=False)))
        )
        == expected
    )


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (POSITIVE, POSITIVE, "yes"),
        (POSITIVE, SPANS_ZERO, "in some cases"),
        (POSITIVE, NEGATIVE, "it depends"),
        (NEGATIVE, SPANS_ZERO, "no"),
    ],
)
def test_answer_combines_cases(a, b, expected):
    assert get_answer(make_cases("beats_risk", a=a, b=b)) == expected


def test_verdict_reports_replication_and_robustness():
    tests = make_cases("model_4", (10, 30), Weak=(-40, -20), Opposed=(-10, 90))
    row = tabulate_verdicts(tests).loc["model_4"]
    assert row[["reconstructed", "replication", "robustness"]].tolist() == [
        "20 (10 to 30)",
        "replicated",
        "contradicted in 1 and undecided in 1 of 2 cases",
    ]
    assert describe_verdict(tests, "model_4").endswith(
        "it is replicated. Model 4's revenue minus its strongest competitor's: 20 (10 to 30). "
        "Under the corrected specification it is contradicted in 1 and undecided in 1 of 2 cases."
    )
    results = tabulate_evidence(tests, ["model_4"])["result"]
    assert results.tolist() == ["supported", "contradicted", "undecided"]


def test_abstract_counts_claims_and_scenarios():
    tests = pd.concat(
        [
            make_cases("beats_traditional", POSITIVE, a=POSITIVE),
            make_cases("model_4", NEGATIVE),
            make_cases("model_4_wins", (-2, 1), a=POSITIVE, b=NEGATIVE),
            make_cases("trade_off", POSITIVE, a=NEGATIVE),
            make_cases("beats_risk", a=POSITIVE, b=POSITIVE, c=NEGATIVE, d=SPANS_ZERO),
        ]
    )
    scorecard = pd.DataFrame({"verdict": ["matches"] * 3 + ["differs", "fitted", "input"]})
    scorecard["source"] = ["a", "a", "b", "b", "b", "b"]
    _, _, findings, _ = format_abstract(tests, scorecard, regularisation="")
    assert "Of 4 claims tested, 2 held on our reconstruction." in findings
    assert "2 of the 4 failed in at least one scenario, and 1 held in all: “Uplift" in findings
    assert "match 3 of 4 testable published numbers, and a single table accounts for 2" in findings
    assert "churn risk in 2 of 4 simulated scenarios, and lost in 1." in findings

    undecided_claim = tabulate_claims(tests).loc["model_4_wins"]
    assert undecided_claim["replication"] == "undecided"
    assert undecided_claim["robustness"] == "supported in 1 and contradicted in 1 of 2 cases"
