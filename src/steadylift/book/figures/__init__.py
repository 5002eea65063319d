"""The book's figures, drawn with seaborn. The names below are those that notebooks may import."""

lazy from steadylift.book.figures.findings import (
    plot_banded_curves,
    plot_basis_functions,
    plot_forest,
    plot_peer_comparison,
    plot_published_against_reproduced,
    plot_selection_stability,
    plot_specification_steps,
)
lazy from steadylift.book.figures.models import (
    plot_propensity_overlap,
    plot_qini_curves,
    plot_rates_by_group,
    plot_scores_against_effects,
    plot_true_effects,
)
lazy from steadylift.book.figures.paper_2 import (
    plot_failure_rates,
    plot_leaves_and_error,
    plot_uplift_boxes,
)
lazy from steadylift.book.figures.segments import plot_rule_tree, plot_segment_uplifts
lazy from steadylift.book.figures.selection import (
    plot_fraction_choice,
    plot_profile_heatmap,
    plot_revenue_against_stability,
    plot_revenue_over_runs,
    plot_risk_and_return,
    plot_win_shares,
)
lazy from steadylift.book.figures.sensitivity import plot_parameter_response, plot_profit_by_price
lazy from steadylift.book.figures.widgets import render_price_slider, render_variant_explorer
