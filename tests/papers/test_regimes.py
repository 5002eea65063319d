import numpy as np
import pandas as pd
import pytest

from steadylift.papers.regimes import (
    ContractProxy,
    Semisynthetic,
    compute_true_response,
    encode_generator_features,
)
from steadylift.papers.telco import count_telco_customers, load_telco, read_raw_telco

from oracles import make_logistic


def test_embedded_telco_matches_ibm_file(data_directory):
    ibm = pd.read_csv(data_directory / "telco.csv", na_values=" ").drop(columns="customerID")
    ibm["SeniorCitizen"] = ibm["SeniorCitizen"].map({0: "No", 1: "Yes"})
    embedded = (
        read_raw_telco().rename(columns=lambda name: name.replace("_", "")).reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(embedded, ibm.rename(columns=str.lower))


def test_telco_counts_match_table_2():
    assert list(count_telco_customers().values()) == [7043, 18, 5174, 1869, 3875, 3168]


@pytest.mark.parametrize(("scale", "sharpness"), [(1, 3), (2.5, 10)])
def test_generator_follows_equations_30_to_34(scale, sharpness):
    telco = load_telco()
    x = encode_generator_features(telco)

    def standardise(values):
        return (values - np.mean(values)) / np.std(values)

    def apply_soft_threshold(values, threshold):
        return 1 / (1 + np.exp(-sharpness * (standardise(values) - threshold)))

    eta = make_logistic().fit(x, telco["retained"]).decision_function(x)
    eta = eta.mean() - 1 + 0.5 * (eta - eta.mean())
    positive_terms = 2 * x.month_to_month + x.fiber_optic + x.electronic_check + x.paperless_billing
    signal = standardise(
        positive_terms - x.one_year - x.two_year - x.tech_support - x.online_security - 3 * x.tenure
    )
    persuadable = apply_soft_threshold(
        x.month_to_month + x.fiber_optic + x.electronic_check - x.tenure, 1
    )
    delta = (
        0.18 * persuadable
        + 0.10 * signal
        - 0.08 * apply_soft_threshold(-eta, 0.5)
        - 0.12 * apply_soft_threshold(eta, 1.5)
    )
    p0 = 1 / (1 + np.exp(-eta))
    effect = np.minimum(0.95, np.maximum(0.01, p0 + scale * delta)) - p0

    fitted = {"baseline_shift": -1, "baseline_slope": 0.5, "thresholds": (1, 0.5, 1.5)}
    response = Semisynthetic(scale, sharpness, (2, 1, 1, 1, 1, 1, 1, 1, 3), **fitted).get_response()
    assert response["effect"].to_numpy() == pytest.approx(effect.to_numpy(), abs=1e-5)


def test_semisynthetic_draws_match_their_probabilities():
    regime = Semisynthetic(1, 3, (1,) * 9)
    response = regime.get_response()
    experiments = [regime(seed) for seed in range(20)]
    treated = np.array([experiment.treatment for experiment in experiments])
    stayed = np.array([experiment.outcome for experiment in experiments])
    assert treated.mean() == pytest.approx(0.5, abs=0.005)
    for group in (response["effect"] > 0.1, response["effect"] < -0.1):
        arm = treated[:, group]
        outcome = stayed[:, group]
        assert outcome[arm].mean() == pytest.approx(response["p1"][group].mean(), abs=0.012)
        assert outcome[~arm].mean() == pytest.approx(response["p0"][group].mean(), abs=0.012)


def test_generator_ignores_row_order():
    telco = load_telco()
    regime = Semisynthetic(1, 3, (1,) * 9)
    shuffled = compute_true_response(telco.sample(frac=1, random_state=0), regime)
    assert shuffled.sort_index().equals(compute_true_response(telco, regime))


def test_contract_proxy_treats_monthly_contracts_and_drops_contract():
    proxy = ContractProxy(contract_as_feature=False)(seed=0)
    assert (proxy.treatment.sum(), proxy.outcome.sum()) == (3875, 5174)
    assert not {"contract", "retained"} & set(proxy.features)
    assert "contract" in ContractProxy(contract_as_feature=True)(seed=0).features
