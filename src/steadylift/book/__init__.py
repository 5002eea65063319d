"""The book: the results that its pages share, how they show them, and the build.

Notebooks import the modules `compute`, `show` and `figures`, and the names below.
"""

lazy from steadylift.book.benchmark import load_benchmark
lazy from steadylift.book.front import (
    describe_regularisation,
    format_abstract,
    tabulate_claims,
    tabulate_paper_locations,
)
lazy from steadylift.book.published import (
    CALIBRATED_SETTINGS,
    PAPER_1_SETTINGS,
    describe_departures,
    get_published_panel,
    get_published_segments,
    get_published_table,
)
lazy from steadylift.book.scorecard import (
    apply_published_segments,
    compute_mean_errors,
    count_verdicts,
    format_scorecard,
    select_headline_numbers,
)
lazy from steadylift.book.user_inputs import describe_trial, find_informative_groups, read_trial
lazy from steadylift.book.verdicts import (
    CLAIMS,
    describe_verdict,
    tabulate_evidence,
    tabulate_verdicts,
)
