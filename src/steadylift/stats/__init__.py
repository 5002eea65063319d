"""General statistics, independent of the papers and of campaigns.

The modules and their methods, in reading order::

    estimates       Student, jackknife and cluster-robust intervals; selection-bias correction
    power           Normal quantiles for a two-sided test at the 5% level with 80% power
    encoding        Median imputation and one-hot encoding, fitted on the training rows
    regression      Ridge and logistic regression on standardised features
    learners        The protocol of an uplift learner, its validation and seeded cloning
    ranking         Observed uplift, the Qini curve, AUQC, the Qini coefficient and Uplift@K
    aipw            Cross-fitted AIPW (doubly robust) scores and propensities
    policy_value    The value of a targeting policy and its gain curves, from AIPW scores
    rate            Rank-weighted average treatment effects, and their influence functions
    evaluation      `evaluate_uplift`, which `evaluation_plot` draws
    meta_learners   The X-, R- and DR-learners
    allocation      Greedy allocation of offers under a budget, by Lagrangian relaxation
    overlap         The Jaccard index, Cohen's kappa and agreement between target sets
    surrogate_tree  A shallow CART tree that approximates a target set by rules
    balance         Tests of covariate balance, outcome leakage and clustered assignment

The names below are those that notebooks may import.
"""

lazy from steadylift.stats.aipw import compute_aipw_scores
lazy from steadylift.stats.encoding import encode_features, fit_encoding
lazy from steadylift.stats.estimates import estimate_mean
lazy from steadylift.stats.overlap import (
    average_over_pairs,
    compute_pairwise_overlap,
    index_test_sets,
)
lazy from steadylift.stats.policy_value import Prices, compute_gain_curves
