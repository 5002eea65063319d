"""The slow results that the book's pages share. Each is read through the cache.

A page declares the functions that it calls (see `Page.list_results`). The build calls them before
it executes the page, on every core and with a progress bar, so the notebook finds them cached.
"""

lazy from steadylift.book.compute.evidence import (
    correlation_with_risk,
    findings,
    first_trial_fold,
    leaf_checks,
    real_trial,
    scenarios,
    scorecard,
    specification_steps,
    user_scenarios,
)
lazy from steadylift.book.compute.stable_policies import (
    STEADY,
    STEADY_SHARE,
    TUNED_BASELINES,
    cvar_study,
    steady_differences,
    steady_study,
    two_periods,
)
lazy from steadylift.book.compute.studies import (
    customers,
    experiment,
    first_run,
    leaf_customers,
    leaf_size,
    leaf_study,
    main_regime,
    reconstructed_leaf_study,
    reconstructed_runs,
    reconstructed_study,
    runs,
    study,
)
lazy from steadylift.book.compute.variants import (
    FAMILY_VARIANT,
    REFERENCE_VARIANT,
    first_meta_run,
    sensitivity,
)
