"""Time and peak memory of each feature, through Python, the command line and a notebook.

    python benchmarks/speed.py [GROUP]...

The groups are study, simulation, stability, learner, evaluation, sweep, book, own_trial and
campaign. Four more, large_book, options, release and release_book, run only when named. The learner
is compared with the forests after `make peers`.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd

from steadylift import score
from steadylift.book.pages import KERNEL, find_page, get_source_directory
from steadylift.campaign.sample import sample_churn, sample_customers, sample_pilot

import peers
from measuring import measure_command, measure_scaling
from workloads import time_fastest_forest

WORKLOADS_PATH = Path(__file__).resolve().with_name("workloads.py")
LAST_RELEASE = "a092cbd"
COMMAND = [sys.executable, "-m", "steadylift"]
PAPERMILL = [sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb"]
PLAN_OPTIONS = ["--treatment=group", "--outcome=churned", "--good=no", "--value=180", "--cost=15"]


def measure_in_python(workload, *sizes):
    dimensions = " by ".join(f"{size:,}" for size in sizes)
    command = [sys.executable, WORKLOADS_PATH, workload, *sizes]
    return measure_command(f"Python: {workload}, {dimensions}", command)


def measure_in_notebook(workload, row_count):
    source = (
        f"import sys; sys.path.append({str(WORKLOADS_PATH.parent)!r})\n"
        f"import workloads; workloads.time_workload({workload!r}, {row_count})"
    )
    cells = [nbformat.v4.new_code_cell(source)]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
    nbformat.write(notebook, "in.ipynb")
    return measure_command(f"notebook: {workload}, {row_count:,}", PAPERMILL)


def measure_build(size, parameter="n_seeds", chapters=()):
    options = [f"--only={chapter}" for chapter in chapters] + ["-p", parameter, size]
    shutil.rmtree("_build", ignore_errors=True)
    title = f"command: book {' '.join(map(str, options))}"
    return measure_command(title, [*COMMAND, "book", *options])


def measure_chapter(chapter, parameter, base_size):
    """Build a chapter alone, then run it under papermill, each at two values of `parameter`."""

    def measure_papermill(size):
        title = f"notebook: chapter {chapter}, {parameter} {size:,}"
        return measure_command(title, [*PAPERMILL, "-p", parameter, size])

    measure_scaling(partial(measure_build, parameter=parameter, chapters=[chapter]), base_size)
    nbformat.write(find_page(str(chapter)).read(), "in.ipynb")
    measure_scaling(measure_papermill, base_size)


def compare_with_reference(workload, size, repeat_count=1, tolerance=1e-4):
    """Print the speedup over the reference implementation, and assert that the results agree."""
    speedups = []
    for _ in range(repeat_count):
        reference_seconds = measure_in_python(f"reference_{workload}", size).seconds
        speedups.append(reference_seconds / measure_in_python(workload, size).seconds)
    actual = pd.read_csv(f"{workload}.csv")
    expected = pd.read_csv(f"reference_{workload}.csv")
    pd.testing.assert_frame_equal(actual, expected, rtol=tolerance, atol=1e-7)
    print(f"  {statistics.median(speedups):.1f}x faster than the baseline; the results agree")


def measure_study():
    # The reference uses scikit-learn's default solver tolerance, which changes a few targets.
    compare_with_reference("study", 50, repeat_count=3, tolerance=0.03)
    measure_scaling(partial(measure_in_python, "study"), 50)
    measure_chapter(4, "n_seeds", 5)
    command = [*PAPERMILL, "-p", "cost", 5]
    measure_command("notebook: chapter 4 again, with a new cost", command, clear_cache=False)


def measure_simulation():
    compare_with_reference("simulation", 1_000)
    measure_scaling(partial(measure_in_python, "simulation"), 1_000)
    measure_chapter(7, "mc_runs", 1_000)


def measure_stability():
    measure_in_python("stability", 50)
    compare_with_reference("stability", 500)
    measure_chapter(5, "n_seeds", 5)


def measure_learner():
    column_count = 20

    def measure_fit(workload, row_count):
        return measure_in_python(workload, row_count, column_count)

    forest_seconds = None
    if peers.PYTHON_PATH.exists():
        forest_seconds = time_fastest_forest(64_000, column_count)
    for workload in ("learner", "continuous_learner"):
        seconds = measure_fit(workload, 64_000).seconds
        if forest_seconds:
            print(f"  {forest_seconds / seconds:.1f}x faster than the faster forest")
        measure_scaling(partial(measure_fit, workload), 100_000)
    measure_chapter(9, "n_seeds", 5)


def measure_evaluation():
    def measure_workload(workload, row_count):
        return measure_in_python(workload, row_count, 20)

    for workload in ("evaluation", "meta_learners"):
        measure_scaling(partial(measure_workload, workload), 64_000)


def measure_sweep():
    def measure_prices(price_count):
        command = [*COMMAND, "sweep", "--grid", "cost", *np.linspace(1, 40, price_count)]
        return measure_command(f"command: sweep, {price_count} prices", [*command, "--out=sweep"])

    measure_scaling(measure_prices, 20)


def measure_book():
    measure_command("command: --help", [*COMMAND, "--help"])
    chapter_options = [f"--only={chapter}" for chapter in range(1, 8)]
    measure_command("command: book, chapters 1 to 7", [*COMMAND, "book", *chapter_options])
    cold = measure_scaling(measure_build, 5)
    command = [*COMMAND, "book", "-p", "cost", 10]
    warm = measure_command("command: book, with a new cost", command, clear_cache=False)
    print(f"  a new cost takes {warm.seconds / cold.seconds:.2f}x the time of a cold build")


def measure_user_trial():
    roles = {"data": "trial.csv", "treatment": "group", "outcome": "churned", "good": "no"}
    command = [*COMMAND, "book"]
    for name, value in roles.items():
        command += ["-p", name, value]

    def measure_trial_build(row_count):
        sample_pilot(row_count).to_csv("trial.csv", index=False)
        shutil.rmtree("_build", ignore_errors=True)
        return measure_command(f"command: book, on a trial of {row_count:,}", command)

    measure_scaling(measure_trial_build, 6_400)


def measure_large_book():
    measure_scaling(measure_build, 50)


def measure_plan(row_count):
    sample_pilot(row_count).to_csv("pilot.csv", index=False)
    shutil.rmtree("plan", ignore_errors=True)  # `plan` refuses to overwrite another pilot's plan.
    command = [*COMMAND, "plan", "pilot.csv", *PLAN_OPTIONS, "--out", "plan"]
    return measure_command(f"command: plan, {row_count:,}", command)


def measure_score(row_count):
    sample_customers(row_count, 1).to_csv("customers.csv", index=False)
    command = [*COMMAND, "score", "plan", "customers.csv", "--out", f"targets{row_count}.csv"]
    return measure_command(f"command: score, {row_count:,}", command)


def measure_review(row_count):
    targets = pd.read_csv(f"targets{row_count}.csv")
    targets["churned"] = sample_churn(sample_customers(row_count, 1), targets["contact"], 2)
    targets.to_csv("results.csv", index=False)
    command = [*COMMAND, "review", "plan", "results.csv", "--out", "review"]
    return measure_command(f"command: review, {row_count:,}", command)


def measure_campaign():
    measure_scaling(measure_plan, 6_400)
    measure_scaling(measure_plan, 100_000)
    measure_scaling(measure_score, 1_000_000)
    measure_scaling(measure_review, 1_000_000)
    for workload, row_count in {"plan": 6_400, "score": 100_000, "review": 100_000}.items():
        for measure in (measure_in_python, measure_in_notebook):
            measure_scaling(partial(measure, workload), row_count)


def write_history_files(plan_directory, customers):
    """Write campaign results for the first 10,000 of `customers`, and for all of them."""
    for file_name, subset in {"some.csv": customers[:10_000], "all.csv": customers}.items():
        targets = score(plan_directory, subset)
        churned = sample_churn(subset, targets["contact"], 2)
        targets.assign(churned=churned).to_csv(file_name, index=False)


def measure_plan_options():
    """Time `plan` on a million customers with each option, relative to `plan` with none."""
    rng = np.random.default_rng(0)
    tables = {"pilot": sample_pilot(), "customers": sample_customers(1_000_000, 1, 10_001)}
    for name, table in tables.items():
        table["price"] = rng.gamma(4, 4, len(table)).round(2)
        table["consent"] = np.where(rng.random(len(table)) < 0.9, "yes", "no")
        table.to_csv(f"{name}.csv", index=False)
    groups = ["--group=region", "--min-group-share=north=0.4", "--max-group-share=south=0.1"]
    cases = {
        "none": [],
        "explore": ["--explore=0.1"],
        "compare": ["--compare=price"],
        "eligible": ["--eligible=consent"],
        "a cost column and a budget": ["--cost=price", "--budget=2e6"],
        "groups' shares and a budget": [*groups, "--budget=2e6"],
        "a history of 10,000": ["--history", "some.csv", "customers.csv"],
        "a history of 1,000,000": ["--history", "all.csv", "customers.csv"],
    }
    seconds = {}
    for index, (name, extra_options) in enumerate(cases.items()):
        base_options = PLAN_OPTIONS
        if "--cost=price" in extra_options:
            base_options = [option for option in PLAN_OPTIONS if not option.startswith("--cost")]
        output_directory = f"options{index}"
        command = [*COMMAND, "plan", "pilot.csv", *base_options, "--customers=customers.csv"]
        command += [f"--out={output_directory}", *extra_options]
        title = f"plan, a million customers, option: {name}"
        seconds[name] = measure_command(title, command).seconds
        if name == "explore":
            write_history_files(output_directory, tables["customers"])
        print(f"  {seconds[name] / seconds['none']:.2f}x the time with none")


def prepare_version_commands():
    """Extract the last release into `old`. Return the commands that run it and this version."""
    if not Path("old").exists():
        archive = ["git", "-C", get_source_directory(), "archive", LAST_RELEASE]
        subprocess.run([*archive, "-o", Path("old.tar").resolve()], check=True)
        shutil.unpack_archive("old.tar", "old")
    return {"old": ["env", f"PYTHONPATH={Path('old/src').resolve()}", *COMMAND], "new": COMMAND}


def compare_book_with_release():
    """Time the book against the last release. Runs alternate, since the machine's speed drifts."""
    cases = [
        ("cold", []),
        ("unchanged", []),
        *[("cost", ["-p", "cost", cost]) for cost in (5, 10, 25)],
    ]
    commands = prepare_version_commands()
    rows = []

    def measure_case(version, case, options):
        is_cold = case.startswith("cold")
        if is_cold:
            shutil.rmtree("_build", ignore_errors=True)
        command = [*commands[version], "book", *options]
        seconds = measure_command(f"{version}: book, {case}", command, is_cold).seconds
        rows.append({"case": case, "version": version, "seconds": seconds})

    for _ in range(2):
        for version in commands:
            for case, options in cases:
                measure_case(version, case, options)
        measure_case("new", "cold, with a PDF", ["--pdf"])
    means = pd.DataFrame(rows).pivot_table("seconds", index="case", columns="version", sort=False)
    print(means.assign(ratio=means["new"] / means["old"]).round(2))


def compare_campaign_with_release():
    """Time `plan` and `score` on large files, against the last release."""
    sample_pilot(1_000_000).to_csv("pilot.csv", index=False)
    sample_customers(10_000_000, 1).to_csv("customers.csv", index=False)
    commands = prepare_version_commands()
    argument_templates = {
        "plan": ["pilot.csv", *PLAN_OPTIONS, "--out={version}_plan"],
        "score": ["{version}_plan", "customers.csv", "--out={version}.csv"],
    }
    for subcommand, templates in argument_templates.items():
        seconds = {}
        for version, command in commands.items():
            arguments = [template.format(version=version) for template in templates]
            title = f"command: {subcommand}, {version}"
            seconds[version] = measure_command(title, [*command, subcommand, *arguments]).seconds
        print(f"  {seconds['new'] / seconds['old']:.2f}x the time of the last release")


DEFAULT_GROUPS = {
    "study": measure_study,
    "simulation": measure_simulation,
    "stability": measure_stability,
    "learner": measure_learner,
    "evaluation": measure_evaluation,
    "sweep": measure_sweep,
    "book": measure_book,
    "own_trial": measure_user_trial,
    "campaign": measure_campaign,
}
GROUPS = DEFAULT_GROUPS | {
    "large_book": measure_large_book,
    "options": measure_plan_options,
    "release": compare_campaign_with_release,
    "release_book": compare_book_with_release,
}


def main():
    groups = [GROUPS[name] for name in sys.argv[1:] or DEFAULT_GROUPS]
    with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
        for measure_group in groups:
            measure_group()


if __name__ == "__main__":
    main()
