"""An analyst's own campaign: `design`, `plan`, `score` and `review`. Start at `commands`.

`plan` takes a pilot through these steps:

    validate  options      one model for each command, from which `interfaces` are generated
    read      inputs       with `pilot`, `customers`, `economics`, `past_campaigns` and `previous`
    analyse   planning     which calls the next three
      check   checks       with `adjustment` and `confounding`; then `history` pools campaigns
      fit     fitting      under the `constraints`; `evaluation` values a policy by AIPW scores
      decide  decision     the result is a `policy`, with its `forecast`
    select    scoring      with `drift`, `shift` and `reasons`
              targeting    the holdout, the exploration, and the checksums of `stamps`
    report    summary      with `segments`, `sensitivity`, `baseline_policies` and `paper_models`
              sentences    derived from the `recommendation`; then `pages`, `sql` and `storage`

`records` has the types of the summaries. `design` is in `pilot_design`. `review` is in
`results`, and reads a list through `target_files`.
"""

lazy from steadylift.campaign.drift import describe_drift
lazy from steadylift.campaign.pages import plot_profit_by_size
lazy from steadylift.campaign.sample import (
    sample_churn,
    sample_customers,
    sample_effect,
    sample_last_period,
    sample_pilot,
)
lazy from steadylift.campaign.sentences import (
    describe_baseline,
    describe_design,
    describe_plan,
    describe_review,
)
