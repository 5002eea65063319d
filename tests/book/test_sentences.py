"""The book's computed sentences, checked against the tables of the same build."""

import re

import nbformat
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import gmean, spearmanr

from steadylift import Settings
from steadylift.book import compute
from steadylift.book.benchmark import load_benchmark
from steadylift.formatting import (
    format_list,
    format_models,
    format_money,
    format_number,
    format_percent,
    format_points,
)
from steadylift.papers.regimes import Semisynthetic


@pytest.fixture
def book_settings(book):
    return Settings(**yaml.safe_load((book / "parameters.yaml").read_bytes()))


def read_prose(book, page):
    cells = nbformat.read(book / "notebooks" / f"{page}.ipynb", 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return " ".join(output.get("data", {}).get("text/markdown", "") for output in outputs)


def read_table(book, name, index=None):
    path = book / "tables" / f"{name}.csv"
    if not path.exists():  # The book was built without Hillstrom's data.
        path = path.with_stem(f"simulated_{name}")
    return pd.read_csv(path, index_col=index)


def read_regime_table(book, name, regime="semisynthetic"):
    return read_table(book, name, ["regime", "model"]).sort_index().loc[regime]


def list_labels_above(values, threshold=0):
    return [label for label, value in values.items() if value > threshold]


def test_chapter_1_prose_matches_results(book):
    text = read_prose(book, "01_data")
    assert "Of these 6 counts, 6 are the paper's" in text
    assert "Month-to-month customers churn at 43%, and the rest at 6.8%" in text
    assert "for 50 months on average, against 18" in text
    assert read_table(book, "split")["share"].sum() == pytest.approx(1)


def test_chapter_2_prose_matches_results(book, book_settings):
    text = read_prose(book, "02_regimes")
    response = book_settings.build(Semisynthetic).get_response()
    effect = response["effect"]
    p0 = response["p0"]
    assert f"run from {format_points(min(effect))} to {format_points(max(effect))}" in text
    pays = np.mean(240 * effect > 10)
    harms = np.mean(response["p1"] < p0)
    assert f"break-even is 4.2 points. Contact pays for {format_percent(pays)} of" in text
    assert f"does harm to {format_percent(harms)}" in text
    assert f"For {format_percent(np.mean(p0 > 0.95))} of them $p_0$ exceeds" in text
    assert f"risk of leaving is {format_number(-effect.corr(p0), '.2f')}" in text
    clipped = read_table(book, "regimes", "regime")["extreme_propensities"]
    assert clipped["semisynthetic"] == 0 < clipped["proxy"] < 1
    proxy = read_table(book, "regimes", "regime").loc["proxy"]
    rates = proxy[["treated_retention", "control_retention"]].tolist()
    assert rates == pytest.approx([2220 / 3875, 2954 / 3168])


def test_chapter_3_prose_matches_results(book, book_settings):
    text = read_prose(book, "03_models")
    run = compute.reconstructed_runs(book_settings)["semisynthetic"][0]
    correlations = [spearmanr(scores, run.test.true_effect).statistic for scores in run.test.scores]
    (low, worst), *_, (high, best) = sorted(zip(correlations, run.models, strict=True))
    assert f"Model {best} follows the true effect best, and Model {worst} worst" in text
    assert f"run from {format_number(low, '.2f')} to {format_number(high, '.2f')}" in text
    qini = read_regime_table(book, "performance_as_published")["mean_qini"]
    assert f"{format_models(list_labels_above(qini))} had a positive mean Qini" in text
    assert f"highest mean coefficient is {format_number(max(qini))}" in text
    assert (
        f"belongs to Model {read_regime_table(book, 'performance')['mean_qini'].idxmax()}" in text
    )
    difference = float(re.search(r"curves end at −(0\.\d+)", text)[1])
    assert difference == pytest.approx(2954 / 3168 - 2220 / 3875, abs=0.03)


def test_chapter_4_prose_matches_results(book):
    text = read_prose(book, "04_selection")
    performance = read_regime_table(book, "performance_as_published")
    revenue = performance["mean_ir"]
    wins = performance["win_share"]
    assert f"On average, {format_models(list_labels_above(revenue))} made money" in text
    best = revenue.idxmax()
    assert (
        f"is Model {best}, with an incremental revenue of {format_money(revenue[best])}, which is "
        "above the traditional" in text
    )
    assert f"{format_money(revenue[4])}<br><small>(3,706)" in text
    gains = read_regime_table(book, "runs_as_published").loc[best, "test_ir"]
    assert f"made money in {sum(gains > 0)} of 3 runs" in text
    capped = list_labels_above(performance["target_fraction"], 0.1499)
    assert f"In every run, {format_models(capped)} took the largest fraction" in text
    winners = list_labels_above(wins, max(wins) - 1e-9)
    assert f"most wins went to {format_models(winners)}, with {format_percent(max(wins))}" in text
    artefact = read_regime_table(book, "performance_as_published", "proxy").loc[1, "mean_ir"]
    assert f"gives our {format_money(artefact)}" in text
    assert "out-stay the controls by 82.5 points" in text  # (28,180 / 211.2 + 15) / 180
    assert re.search(r"Yet 9\d% of the controls", text)
    assert "target sets of 3%, 5%, 7%, 9%, 12% and 15% of customers" in text
    assert "This build changes `value`, `cost`" in text
    corrected = read_regime_table(book, "performance")["mean_ir"]
    best = corrected.idxmax()
    assert f"highest revenue is Model {best}, at {format_money(corrected[best])}" in text


def test_chapter_5_prose_matches_results(book):
    text = read_prose(book, "05_stability")
    jaccard = read_regime_table(book, "stability_as_published")["target_jaccard"]
    means = read_regime_table(book, "performance_as_published")
    revenue = means["mean_ir"]
    most_stable = jaccard.idxmax()
    highest_revenue = revenue.idxmax()
    highest_sar = (revenue * jaccard).idxmax()
    assert f"are those of Model {most_stable}," in text
    assert f"Model {jaccard.idxmin()} has the lowest Jaccard" in text
    stability_cost = format_money(max(revenue) - revenue[most_stable])
    trade_off_sentence = f"most stable, and its revenue is lower by {stability_cost}"
    assert (
        trade_off_sentence if highest_revenue != most_stable else "also the most stable"
    ) in text
    ranking_sentence = (
        f"from Model {highest_revenue} to Model {highest_sar}"
        if highest_sar != highest_revenue
        else "in first place"
    )
    assert ranking_sentence in text
    assert "Stability over 3 pairs" in text
    ranking = means[["mean_qini", "uplift_at_10"]].idxmax()
    leaders = format_models(sorted({highest_revenue, most_stable, highest_sar, *ranking}))
    assert f"are led by {leaders} in the semi" in text
    corrected = read_regime_table(book, "stability")["target_jaccard"]
    assert f"goes from {jaccard[5]:.2f} to {corrected[5]:.2f}" in text
    assert f"the most stable is Model {corrected.idxmax()}" in text
    assert f"both runs target {format_percent(corrected.drop(1).max())} at best" in text


def test_chapter_6_prose_matches_results(book):
    text = read_prose(book, "06_distillation")
    segments = read_table(book, "segments_as_published")
    margin = 1.96 * segments["observed_uplift_se"]
    clearly_profitable = list_labels_above(240 * (segments["observed_uplift"] - margin), 10)
    assert f"reach up to {format_points(max(margin))} either side" in text
    names = format_list(segments["segment"][clearly_profitable])
    expected = f"break-even in segment {names}" if clearly_profitable else "No segment's uplift is"
    assert expected in text
    targeted_segments = list_labels_above(segments["target_rate"], 0.5)
    assert f"rules contact {len(targeted_segments)} of {len(segments)}" in text
    profitable_leaves = list_labels_above(
        240 * read_table(book, "published_segments", "leaf")["true_uplift"], 10
    )
    assert f"truly pays in {format_list(f'leaf {leaf}' for leaf in profitable_leaves)}**" in text
    winner = read_regime_table(book, "performance_as_published")["win_share"].idxmax()
    fit = read_table(book, "fidelity", "model").loc[winner]
    assert (
        f"rules earn {format_money(fit['rules_ir'])}, and the model {format_money(fit['model_ir'])}"
        in text
    )


def test_chapter_7_prose_matches_results(book):
    text = read_prose(book, "07_leaf_selection")
    uplift = read_table(book, "leaves")["leaf_uplift"]
    assert f"of which {len(list_labels_above(uplift))} have a positive uplift" in text
    assert f"leads the second by {uplift[0] - uplift[1]:.4f}" in text
    classic, split = read_table(book, "leaf_summary", "method")["failures"][
        ["classic", "add_split"]
    ]
    comparison = "more often than" if split > classic else "less often than"
    if abs(split - classic) < 0.03 * classic:
        comparison = "as often as"
    assert f"{comparison} classic: {split:.1f} times in 40 against {classic:.1f}" in text
    trees = read_table(book, "leaf_failures_by_tree", "unit")
    avoided = trees["Classic"] - trees["Add split"]
    fewer = (avoided > 0).groupby("unit").sum()
    more = (avoided < 0).groupby("unit").sum()
    assert f"less often than classic on {fewer['all_customers']} of 2 trees" in text
    assert f"and more often on {more['all_customers']}." in text
    assert f"those counts are {fewer['best_leaf']} and {more['best_leaf']}." in text
    rates = re.search(r"over 2 trees, classic fails in ([\d.]+)% .*? in ([\d.]+)% with", text)
    assert 100 >= float(rates[1]) > float(rates[2])  # The best leaf's unit is the shorter.
    assert "add split's uplift is above classic's" in text


def test_chapter_8_prose_matches_specifications_and_scenarios(book):
    text = read_prose(book, "08_findings")
    tests = read_table(book, "evidence", "test")
    assert "“Empty arm counts as 0” Model 1's revenue" in text
    assert f"churn risk in {len(list_labels_above(tests.loc['beats_risk', 'low']))} of 5" in text


def test_chapter_8_prose_matches_selection(book):
    text = read_prose(book, "08_findings")
    row = read_table(book, "choosing", "scenario").loc["Baseline"]
    assert (
        f"estimates keeps {format_percent(row['Estimates, grid'] / row['Truth, grid'])} of" in text
    )
    assert f"would earn {row['Truth, any size'] / row['Truth, grid']:.2f} times" in text
    pays = read_table(book, "scenarios", "scenario")["share_that_pays"]
    assert pays["Weak"] < pays["Baseline"]


def test_chapter_11_prose_matches_results(book):
    autoc = read_table(book, "evaluation").query("metric == 'autoc'")
    expected = f"clearly above zero for {len(list_labels_above(autoc['low']))} of the 4 models"
    assert expected in read_prose(book, "11_meta_learners")


def test_chapter_12_prose_matches_results(book):
    text = read_prose(book, "12_sensitivity")
    revenue = read_table(book, "sensitivity", ["cost", "variant", "model"])["mean_ir"].loc[10]
    gain = revenue["Penalty 1,000", "2"] - revenue["Penalty 1", "2"]
    assert f"changes its revenue by {format_money(gain)} (" in text
    claims = read_table(book, "sensitivity_claims", ["claim", "case"])["estimate"]
    boosting = revenue["Boosting"]
    expected = boosting[["2", "4", "5", "6"]].mean() - boosting["1"]
    assert claims["1", "Boosting"] == pytest.approx(expected)
    profit = read_table(book, "price_sweep").pivot(index="ratio", columns="policy", values="profit")
    min_unprofitable_ratio = min(
        ratio for ratio, profits in profit.drop(columns="Oracle").iterrows() if max(profits) == 0
    )
    assert (
        f"is first the best policy when a contact costs {format_percent(min_unprofitable_ratio)}"
        in text
    )


def test_chapter_8_prose_matches_leaf_checks(book, data_directory):
    in_sample, honest = read_table(book, "leaf_checks").groupby("honest")["best_uplift"].mean()
    sentence = f"{in_sample:.4f} on the customers who chose it, and {honest:.4f} when other"
    assert sentence in read_prose(book, "08_findings")


def test_chapter_9_prose_matches_learner_results(book):
    text = read_prose(book, "09_steadier_policies")
    revenue = read_table(book, "steady_performance", "model")["mean_ir"]
    comparison = read_table(book, "steady_comparison", "model").iloc[:, -1]
    for baseline in ("2", "Model 2, tuned", "R-learner", "Churn risk"):
        difference = revenue["SteadyUplift"] - revenue[baseline]
        assert comparison[baseline].startswith(f"{format_money(difference)} (")
    assert f"“{revenue[compute.TUNED_BASELINES].idxmax()}”, the best tuned baseline" in text
    differences = read_table(book, "steady_differences").query("baseline == 'Churn risk'")
    ahead = list_labels_above(differences["low"])
    behind = list_labels_above(-differences["high"])
    assert f"ahead in {len(ahead)} and behind in {len(behind)} against churn risk" in text

    benchmark = load_benchmark()
    ahead = list_labels_above(benchmark.trials["lead_low"])
    behind = list_labels_above(-benchmark.trials["lead_high"])
    assert f"ahead in {len(ahead)} and significantly behind in {len(behind)}." in text
    by_learner = benchmark.campaigns.set_index(["learner", "campaign"])[["regret", "churn"]]
    ours = by_learner.loc["SteadyUplift"]
    peers = by_learner.drop("SteadyUplift", level=0)
    excess_loss = ours - peers.groupby("campaign").min()
    lost_campaigns = read_table(book, "lost_campaigns", "campaign")
    assert set(lost_campaigns.index) == set(excess_loss.query("regret >= 0.01").index)
    assert (lost_campaigns.iloc[:, 0] > lost_campaigns.iloc[:, 2]).all()

    errors = benchmark.stress.groupby(["design", "learner"])["error"].agg(gmean).unstack()
    expected_ratios = errors.pop("SteadyUplift") / errors.min(axis=1)
    stress_ratios = read_table(book, "stress_test", "design")["ratio"]
    assert stress_ratios.to_dict() == pytest.approx(expected_ratios.to_dict())
    assert f"lowest error on {(expected_ratios <= 1).sum()} of the 10 designs" in text
    ratios = read_table(book, "peers", "test")
    best_peer = peers.groupby("learner")["regret"].mean().min()
    assert ratios["ratio"]["Simulated campaigns: regret"] == pytest.approx(
        ours["regret"].mean() / best_peer
    )
    assert ((ratios["low"] < ratios["ratio"]) & (ratios["ratio"] < ratios["high"])).all()


def test_chapter_9_prose_matches_policy_results(book, book_settings):
    text = read_prose(book, "09_steadier_policies")
    periods = compute.two_periods(book_settings)
    targets = periods.nlargest(1056, "score")  # 15% of 7,043.
    assert (
        f"{format_percent(np.mean(targets['frequency'] >= 0.8))} of the top customers are chosen"
        in text
    )
    curve = read_table(book, "change_curve").sort_values("changed")
    gain = curve["profit"] - curve["profit"].iloc[0]
    assert f"gain, with {curve['changed'][gain >= 0.8 * max(gain)].iloc[0]:,} change" in text

    rows = read_table(book, "spreading")
    rows["better"] = rows["Worst 5%, programme"] > rows["Worst 5%, add split"]
    rows["poorer"] = rows["Mean, add split"] - rows["Mean, programme"] > 0.00005
    misspecified, well_specified = (
        group for _, group in rows.groupby(rows["solved_for"] == rows["faced"])
    )
    better, poorer = well_specified[["better", "poorer"]].sum()
    assert f"better worst 5% in {better} of 4 cases, and a lower mean in {poorer}." in text
    positive_tail = well_specified[well_specified["Worst 5%, add split"] > 0]
    ratios = format_list(
        f"{ratio:.1f}"
        for ratio in positive_tail["Worst 5%, programme"] / positive_tail["Worst 5%, add split"]
    )
    assert (f"the programme's is {ratios} times as large" in text) == (len(positive_tail) > 0)
    better, poorer = misspecified[["better", "poorer"]].sum()
    assert f"worst 5% in {8 - better} of 8 cases, and has a lower mean in {poorer}." in text
