"""SteadyUplift against its peers: on simulated campaigns, on ACIC and IHDP, and on real trials.

    python benchmarks/quality.py                 # everything; saves the book's file
    python benchmarks/quality.py --development   # only the campaigns that may be tuned on
    python benchmarks/quality.py --keep-peers    # take the other libraries' rows from that file

Run `make peers` first. Their scores are cached, since they take most of an hour.
On a real trial their rows are differences from SteadyUplift, so those are never kept.
"""

import argparse
import inspect
import json
import platform
from functools import cache, partial
from importlib.metadata import version
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

import steadylift
from steadylift.cache import get_cache_directory
from steadylift.papers.models import make_paper_models
from steadylift.papers.tuning import make_tuned_models
from steadylift.sampling import draw_uniform, rank_descending, select_top_fraction
from steadylift.stats.aipw import compute_aipw_scores, cross_fit_propensity
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.estimates import estimate_cross_fitted_mean, estimate_mean
from steadylift.stats.overlap import average_over_pairs, compute_population_overlap

import campaigns
import peers

TARGET_SHARE = 0.15
PILOT_COUNT = 6
SPLIT_COUNT = 10
MAX_TRIAL_ROWS = 30_000
STEADY_UPLIFT = "SteadyUplift"
OUTPUT_PATH = Path(__file__).parents[1] / "src/steadylift/book/benchmark.json"


@cache
def get_peer_versions():
    return dict(line.split() for line in peers.run_peer("versions").output.tolist())


def predict_model_2(X, y, t, propensity, X_new):
    return make_paper_models("logistic", 1.0, 4)[2].fit(X, y, t).predict(X_new)


def predict_model_4(X, y, t, propensity, X_new):
    """Each quadrant's probability is divided by its arm's share, to correct for unequal arms."""
    classifier = make_paper_models("logistic", 1.0, 4)[4].fit(X, y, t).model_
    arm_shares = np.repeat([1 - propensity[0], propensity[0]], 2)
    return classifier.predict_proba(X_new) @ ([1, -1, -1, 1] / arm_shares)


def predict_with_package_learner(learner, X, y, t, propensity, X_new):
    return clone(learner).fit(X, y, t, propensity).predict(X_new)


def predict_with_peer(name, *arrays):
    """Return a peer's scores, cached by its inputs, its source and its library versions."""
    environment = (inspect.getsource(peers), get_peer_versions())
    cache_key = joblib.hash([name, arrays, repr(environment)])
    cache_path = get_cache_directory() / "peers" / f"{cache_key}.npy"
    if not cache_path.exists():
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        np.save(cache_path, peers.run_peer(name, *arrays).output)
    return np.load(cache_path)


BINARY_LEARNERS = {"Model 2": predict_model_2, "Model 4": predict_model_4} | {
    name: partial(predict_with_package_learner, learner)
    for name, learner in make_tuned_models().items()
}
META_LEARNERS = {
    f"Ridge {name}": partial(predict_with_package_learner, learner)
    for name, learner in steadylift.get_meta_learners().items()
}
PEER_LEARNERS = {
    "Risk list": partial(predict_with_peer, "risk_list"),
    "X-learner": partial(predict_with_peer, "x_learner"),
    "Lasso R-learner": partial(predict_with_peer, "lasso_r_learner"),
    "Causal forest": partial(predict_with_peer, "causal_forest"),
    "Bayesian causal forest": partial(predict_with_peer, "bayesian_causal_forest"),
}
LEARNERS = BINARY_LEARNERS | META_LEARNERS | PEER_LEARNERS
# The risk list does not estimate the CATE.
CONTINUOUS_OUTCOME_LEARNERS = [STEADY_UPLIFT, *META_LEARNERS, *list(PEER_LEARNERS)[1:]]
# The Bayesian causal forest takes almost a minute for each pilot.
TARGETING_LEARNERS = [STEADY_UPLIFT, *list(LEARNERS)[:-1]]


def predict_scores(learner, pilot, new_features):
    """Fit the learner named `learner` to `pilot`, and return its scores for `new_features`."""
    if learner == STEADY_UPLIFT:
        model = steadylift.SteadyUplift(random_state=0)
        model.fit(pilot.features, pilot.outcome, treatment=pilot.treatment)
        return model.predict(new_features)
    encoding = fit_encoding(pilot.features)
    X = encode_features(pilot.features, encoding).to_numpy()
    X_new = encode_features(new_features, encoding).to_numpy()
    propensity = pilot.propensity
    if propensity is None:
        arm_probabilities = cross_fit_propensity(X, pilot.arm, pilot.assign_folds(0))
        propensity = arm_probabilities[:, 1].clip(0.01, 0.99)
    return LEARNERS[learner](X, pilot.outcome * 1, pilot.treatment * 1, propensity, X_new)


def select_targets(scores, seed):
    keys = np.arange(len(scores), dtype=np.uint64)
    return select_top_fraction(rank_descending(scores, keys, seed), TARGET_SHARE)


def evaluate_campaign(name, campaign, learners):
    """Return each learner's normalised regret, and the Jaccard distance between its target sets."""
    population, cate = campaign.make_population()
    pilots = [campaign.simulate_pilot(seed) for seed in range(PILOT_COUNT)]
    oracle_uplift = cate[select_targets(cate, 0)].mean()
    attainable_gain = oracle_uplift - cate.mean()
    rows = []
    for learner in learners:
        target_sets = [
            select_targets(predict_scores(learner, pilot, population), seed)
            for seed, pilot in enumerate(pilots)
        ]
        regret = estimate_mean(
            [(oracle_uplift - cate[targets].mean()) / attainable_gain for targets in target_sets]
        )
        jaccard = average_over_pairs(compute_population_overlap(target_sets).jaccard)[0]
        rows.append(
            {
                "campaign": name,
                "learner": learner,
                "regret": regret.estimate,
                "churn": 1 - jaccard,
                "regret_se": regret.standard_error,
            }
        )
    return rows


def evaluate_benchmark(name, instance, use_published_arms, learners):
    """Return each learner's root mean squared error of the CATE, on held-out rows."""
    pilot, test_features, cate = campaigns.split_benchmark(name, instance, use_published_arms)
    rows = []
    for learner in learners:
        errors = predict_scores(learner, pilot, test_features) - cate
        rows.append(
            {
                "benchmark": name,
                "arms": "published" if use_published_arms else "50:50",
                "instance": instance,
                "learner": learner,
                "error": np.sqrt(np.mean(errors**2)),
            }
        )
    return rows


def cross_fit_targets(learner, trial):
    """Return a target mask for each split. Each half of `trial` is ranked by a fit to the other."""
    is_targeted = np.zeros((SPLIT_COUNT, len(trial)), dtype=bool)
    for split in range(SPLIT_COUNT):
        in_first_half = draw_uniform(trial.keys, split, "half") < 0.5
        for is_test in (in_first_half, ~in_first_half):
            train = trial.take(np.flatnonzero(~is_test))
            test = trial.take(np.flatnonzero(is_test))
            scores = predict_scores(learner, train, test.features)
            is_targeted[split, is_test] = select_targets(scores, split)
    return is_targeted


def evaluate_trial(name, learners):
    """Return the AIPW uplift of each learner's targets, and SteadyUplift's paired difference."""
    trial = campaigns.load_real_trial(name)
    trial = trial.take(np.argsort(draw_uniform(trial.keys, 0, "sample"))[:MAX_TRIAL_ROWS])
    aipw_scores = compute_aipw_scores(trial).effect
    gains = {
        learner: cross_fit_targets(learner, trial) * aipw_scores / TARGET_SHARE
        for learner in learners
    }
    rows = []
    for learner, gain in gains.items():
        differences = gains[STEADY_UPLIFT] - gain
        row = {"trial": name, "learner": learner, **estimate_cross_fitted_mean(gain).to_dict()}
        for key, value in estimate_cross_fitted_mean(differences).to_dict().items():
            row[f"lead_{key}"] = value
        row["splits_behind"] = sum(estimate_mean(difference).high < 0 for difference in differences)
        rows.append(row)
    return rows


def tabulate_cases(evaluate, cases, workers):
    """Call `evaluate(*case)` for each case in parallel, and concatenate the rows."""
    rows_by_case = Parallel(workers)(delayed(evaluate)(*case) for case in cases)
    return pd.DataFrame([*rows for rows in rows_by_case]).round(5)


def print_campaign_results(results):
    for metric in ("regret", "churn"):
        table = results.pivot(index="campaign", columns="learner", values=metric)
        table = table[TARGETING_LEARNERS]
        table = pd.concat([table, table.mean().to_frame("mean").T])
        print(f"\n{metric}\n{table.round(3).to_string()}")


def save_results(campaign_results, public_results, trial_results):
    results = {
        "command": "python benchmarks/quality.py",
        "versions": {
            "python": platform.python_version(),
            **get_peer_versions(),
            "scikit-learn": version("scikit-learn"),
            "numpy": version("numpy"),
        },
        "share": TARGET_SHARE,
        "pilots": PILOT_COUNT,
        "splits": SPLIT_COUNT,
        "most_rows": MAX_TRIAL_ROWS,
        "public": public_results.to_dict("records"),
        "campaigns": campaign_results.to_dict("records"),
        "trials": trial_results.to_dict("records"),
    }
    text = json.dumps(results, indent=1, ensure_ascii=False) + "\n"
    OUTPUT_PATH.write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--development", action="store_true")
    mode.add_argument("--keep-peers", action="store_true")
    parser.add_argument("--workers", type=int, default=-1)
    options = parser.parse_args()

    def tabulate_results(section, evaluate, cases, learners):
        if not options.keep_peers:
            return tabulate_cases(partial(evaluate, learners=learners), cases, options.workers)
        saved = pd.DataFrame(json.loads(OUTPUT_PATH.read_bytes())[section])
        learners = [learner for learner in learners if learner not in PEER_LEARNERS]
        fresh = tabulate_cases(partial(evaluate, learners=learners), cases, options.workers)
        return pd.concat([fresh, saved[saved["learner"].isin(PEER_LEARNERS)]], ignore_index=True)

    suite = campaigns.DEVELOPMENT if options.development else campaigns.HELD_OUT
    campaign_results = tabulate_results(
        "campaigns", evaluate_campaign, suite.items(), TARGETING_LEARNERS
    )
    print_campaign_results(campaign_results)
    if options.development:
        return

    public_cases = product(["ACIC 2016", "IHDP"], campaigns.INSTANCES, [False, True])
    public_results = tabulate_results(
        "public", evaluate_benchmark, public_cases, CONTINUOUS_OUTCOME_LEARNERS
    )
    mean_errors = public_results.pivot_table("error", ["benchmark", "arms"], "learner")
    print(mean_errors.round(2).to_string())

    trial_cases = [(name,) for name in campaigns.TRIALS]
    trial_results = tabulate_cases(
        partial(evaluate_trial, learners=TARGETING_LEARNERS), trial_cases, options.workers
    )
    print(trial_results.to_string())
    save_results(campaign_results, public_results, trial_results)


if __name__ == "__main__":
    main()
