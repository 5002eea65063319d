"""Both papers, with one module per section. Read the modules in this order.

Paper 1: Pacella, Papadia and Giliberti (2026). The second column is the paper's section::

    telco            4.1   the Telco customers (Table 2)
    regimes          4.1   the semisynthetic trial and the contract proxy (eq. 29-35)
    specifications         the choices that the paper leaves open: reconstructed and corrected
    models           3.2   Models 1 to 7 (Table 1, eq. 6-13)
    runs             4.2   split, fit and score in each run (Algorithm 1, lines 1-6)
    metrics          4.5   Qini coefficient, AUQC and Uplift@K for each run
    selection        3.3   revenue, target fraction and winning model (eq. 14-20; lines 7-15)
    stability        3.4   overlap of target sets between runs (eq. 21-26; lines 17-25)
    study            5     all of Algorithm 1 (Tables 3 and 4, eq. 27)
    distillation     5.5   the representative run and its segments (Algorithm 2, Table 5)

These modules call general methods in ``steadylift.stats``, and ``steadylift.sampling`` for the
data split (eq. 36)::

    encoding         4.3   features as a numeric matrix
    ranking          4.5   observed uplift, Qini curve and Uplift@K (eq. 28 and 37)
    overlap          3.4   Jaccard index, agreement and chance-corrected overlap of sets
    surrogate_tree   3.5   a target set as a decision tree (Algorithm 2, lines 1-5)

Paper 2: Oechsle (2022)::

    hillstrom        the e-mail trial
    leaves           the tree, and six methods of selecting from its leaves (eq. 2-4)
    local_errors     the error model and the Monte Carlo simulation (eq. 1, Tables 1 and 2)

Our evaluation of the papers::

    specification_steps   from the corrected to the reconstructed specification, choice by choice
    scenarios             independent pilots under five data-generating processes
    real_trial            both papers' methods, out of sample on Hillstrom's trial
    claims                a statistical test of each claim
    tuning                paper 1's models with a cross-validated penalty
    sweep                 the study over a grid of parameters
    sensitivity           the conclusions in variants of the study
    cvar_allocation       a CVaR linear programme, as an alternative to paper 2's add split

"Published" refers only to the authors' numbers. Ours come from the *reconstructed* specification,
which is our inference of what the authors did, or from the *corrected* one, which we recommend.

Notebooks may import the names below.
"""

lazy from steadylift.papers.claims import REPRODUCTION
lazy from steadylift.papers.distillation import distil_run, find_representative_run
lazy from steadylift.papers.local_errors import average_over_radii
lazy from steadylift.papers.metrics import average_qini_curves, compute_ranking_metrics
lazy from steadylift.papers.models import WeightedDiscriminant
lazy from steadylift.papers.regimes import TREATED_BOUNDS, estimate_propensity
lazy from steadylift.papers.runs import PROPENSITY_BOUNDS
lazy from steadylift.papers.scenarios import (
    BASELINE_SCENARIO,
    CHURN_RISK,
    SCENARIOS,
    find_best_policies,
    sweep_prices,
)
lazy from steadylift.papers.selection import compute_revenue_by_fraction
lazy from steadylift.papers.specifications import RECONSTRUCTED, Specification
lazy from steadylift.papers.telco import count_telco_customers
lazy from steadylift.stats.ranking import observed_uplift, qini_curve
