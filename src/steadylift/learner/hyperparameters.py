"""SteadyUplift's hyperparameters. They are fixed, so that the learner needs no tuning."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    """The values that shape the estimate. Bin layouts and tolerances stay in their modules.

    Each has its origin in brackets:

    - Campaigns: chosen on the development campaigns of `benchmarks/campaigns.py`.
    - Stress: chosen on the development half of `benchmarks/stress.py`.
    - Public: chosen on the odd instances of ACIC 2016 and IHDP.
    - Cost: a limit on time or memory.
    - Convention: a customary value, which was not tuned.

    `benchmarks/ablation.py` removes each component in turn.
    """

    # --- The baseline and the weights ---
    # The number of terms in the additive baseline. [Cost]
    max_baseline_terms: int = 300
    # The number of MacKay's updates of its ridge penalties. [Cost]
    evidence_update_count: int = 6
    # The penalty that those updates start from. [Campaigns]
    initial_ridge_penalty: float = 50.0
    # The constant share of a row's variance, for a binary outcome. [Campaigns]
    binary_variance_floor: float = 0.3
    # The same, for a continuous outcome. [Stress]
    continuous_variance_floor: float = 0.05
    # Added to a relative absolute residual before its logarithm. [Convention]
    log_residual_offset: float = 0.3
    # The evidence that the outcome varies within the bins. [Convention]
    min_within_bin_z_squared: float = 9

    # --- The dictionary's priors ---
    # Each family's weight in the prior of one feature's terms. [Campaigns]
    main_family_weights: Mapping[str, float] = frozendict(
        {
            "line": 0.5,
            "level": 0.3,
            "step": 0.3,
            "hinge": 0.15,
            "bump": 0.15,
            "missing": 0.1,
        }
    )
    # The same, for the factors of a product. [Campaigns]
    interaction_family_weights: Mapping[str, float] = frozendict(
        {"line": 0.3, "level": 0.5, "step": 0.5, "bump": 0.1, "missing": 0.1}
    )
    # The prior mass of the terms with one feature. [Campaigns]
    main_effect_prior: float = 0.55
    # That of products of two. [Campaigns]
    pair_prior: float = 0.2
    # That of the terms that are linear in the baseline. [Campaigns]
    linear_baseline_prior: float = 1.1
    # That of the baseline's other terms. [Campaigns]
    nonlinear_baseline_prior: float = 0.2
    # That of a constant shift in log-odds, or a constant percentage. [Campaigns]
    effect_scale_prior: float = 0.44
    # A rank's prior effect size, relative to a step's. [Campaigns]
    rank_amplitude: float = 1.7
    # That of a rank in a product. [Campaigns]
    interaction_rank_amplitude: float = 1.4
    # That of a centred rank in a product. [Campaigns]
    centred_rank_amplitude: float = 2.4
    # That of a hinge. [Campaigns]
    hinge_amplitude: float = 1.3
    # That of a bump. [Campaigns]
    bump_amplitude: float = 1.2

    # --- How many candidates screening keeps ---
    # Terms with one feature: for the effect, and again for the outcome. [Cost]
    max_main_effects: int = 70
    # Those of any one feature. [Cost]
    max_main_effects_per_column: int = 10
    # Features that may enter a product. [Cost]
    max_interaction_columns: int = 20
    # Pairs that qualify without a main effect. [Cost]
    max_pure_interactions: int = 3
    # Products of each pair of features. [Cost]
    max_products_per_group: int = 8
    # Pairs that fit the effect. [Cost]
    max_effect_pairs: int = 60
    # Pairs that fit what the main effects leave. [Cost]
    max_residual_pairs: int = 40
    # Smooth surfaces over two features. [Cost]
    max_surfaces: int = 2

    # --- The sum of single effects ---
    # The number of Gibbs chains. [Cost]
    chain_count: int = 10
    # The sweeps of each chain that are averaged. [Cost]
    sweep_count: int = 6
    # The sweeps before those. [Cost]
    burn_in_sweeps: int = 2
    # Each single effect's prior standard deviation, in units of the noise. [Campaigns]
    prior_scales: tuple[float, ...] = 4 * (0.3, 0.2, 0.12)
    # The prior odds of each role in `susie.ROLE_DIRECTIONS`, against null. [Campaigns]
    role_odds: tuple[float, ...] = (4, 0.15, 0.8, 0.4)
    # The z² above which a linear term in the baseline is integrated out. [Campaigns]
    min_baseline_z_squared: float = 20
    # That z² must also reach this share of the largest. [Campaigns]
    min_baseline_z_squared_ratio: float = 0.75
    # The prior standard deviations of a surface's coefficients. [Campaigns]
    surface_prior_scales: tuple[float, ...] = (0.04, 0.09)
    # The prior odds of any surface against none. [Campaigns]
    surface_odds: float = 0.5
    # For a continuous outcome, multiplies the prior odds that no term changes the effect. [Stress]
    homogeneity_odds_factor: float = 16

    # --- The smooth baseline of a continuous outcome ---
    # The fits, each in the metric that the last one suggests. [Convention]
    smooth_round_count: int = 4
    # A row's root mean square distance from the mean, in kernel length scales. [Convention]
    kernel_spread: float = 1.0
    # The prior size of a linear effect, relative to a linear baseline. [Convention]
    linear_effect_scale: float = 0.5
    # The kernel's centres. [Cost]
    kernel_centre_count: int = 200
    # The features in the kernel. At 0 there is no smooth baseline. [Cost]
    max_smooth_columns: int = 20
    # The rows that fit it. [Cost]
    max_smooth_rows: int = 5_000

    # --- The strong effects on a continuous outcome ---
    # A smaller sample skips this stage. [Convention]
    min_stepwise_rows: int = 200
    # The number of cross-fitting folds. [Convention]
    stepwise_fold_count: int = 5
    # The first model's absolute error over the baseline's, to go on. [Public]
    max_mae_ratio: float = 0.98
    # The held-out z-score at which the stepwise effect starts to count. [Stress]
    min_effect_z_score: float = 3
    # How strongly that effect is shrunk where overlap is poor. [Stress]
    overlap_penalty: float = 0.15
    # Whether exp(x·β) is a candidate in each arm. IHDP has that form. [Public]
    has_exponential_index: bool = True
    # The z² that a product must reach, by its number of factors. [Public]
    penalty_by_degree: tuple[float, ...] = (6, 9, 14, 18)
    # On each selected coefficient, times the noise's variance. [Public]
    ridge_penalty: float = 2.0
    # The weight that shrinks an index's penalties towards a common one. [Public]
    penalty_pooling: float = 0.5
    # The z² that an index must reach, before its degrees of freedom. [Public]
    base_selection_penalty: float = 5
    # The z² that each degree of freedom adds. [Public]
    selection_penalty_per_degree: float = 2
    # The rounds of screening and selection. [Cost]
    max_rounds: int = 8
    # The products that a round extends. [Cost]
    max_parents: int = 40
    # The extensions that a round tries. [Cost]
    max_extensions: int = 125
    # The rows that select the terms. All rows fit their coefficients. [Cost]
    max_search_rows: int = 10_000
    # The features that are searched. [Cost]
    max_search_columns: int = 60


TUNING = Hyperparameters()
