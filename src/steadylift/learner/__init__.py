"""SteadyUplift, a Bayesian R-learner over a dictionary of basis functions, and stability selection.

The top-level package exports `SteadyUplift`, `selection_frequency`, `revise_list` and
`change_curve`. Notebooks need nothing else from here.

Reading guide
-------------
Read the first four modules in order for the data structures and the outline of a fit. Each of the
others is one method, and can be read alone.

1. `estimator`: the scikit-learn interface. Validates, bins, and chooses the propensities.
2. `basis`: binning, and the basis functions of one feature with their prior probabilities.
3. `terms`: products of basis functions, the fitted `EffectModel`, and sufficient statistics.
4. `r_learner`: `fit_effect` runs the steps of the R-learner (Nie and Wager 2021).
5. `baseline` and `noise`: the additive model of the outcome, and each row's weight.
6. `screening`: selects a few hundred candidate terms from the dictionary.
7. `susie`: the posterior over those terms. SuSiE (Wang et al. 2020) with Gibbs sampling.
8. `strong_effects`: for a continuous outcome, validates stepwise models by held-out R-loss.
9. `stepwise` and `single_index`: those models. MARS-style selection (Friedman 1991).
10. `contributions`: a prediction's decomposition by feature.
11. `stability_selection`: half-sample refits of any learner, and target sets with a change cost.

Notation
--------
Y is the outcome, T the treatment, e(x) the propensity and m(x) = E[Y | x] the baseline. "The
effect" is the conditional average treatment effect (CATE).

A *basis function* is a lookup table over the bins of one column. A *term* is a product of basis
functions, its *factors*. `codes` holds bin indexes with shape (n_columns, n_rows), the transpose of
scikit-learn's convention. Once the baseline is fitted, it is binned and appended as the last
column, so n_columns is n_features + 1. `hyperparameters` has the tuning values.
"""
