"""The `steadylift` command. Slow imports wait until the arguments have been checked."""

import argparse
import gc
import io
import logging
import signal
import sys
import textwrap
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from steadylift.campaign.interfaces import add_arguments, get_options
from steadylift.campaign.options import DesignOptions, FileOptions, PlanOptions, ScoreOptions
from steadylift.domains import Number
from steadylift.errors import BuildError, InputError, Parameter
from steadylift.parameter_files import read_parameters
from steadylift.settings import PARAMETERS, Settings, format_parameter
lazy from steadylift.book.assignments import derive_student_seed, make_assignments
lazy from steadylift.book.build import build_book
lazy from steadylift.book.pages import find_page, make_handouts, write_notebooks
lazy from steadylift.book.sweep import write_sweep
lazy from steadylift.cache import hash_file
lazy from steadylift.campaign.commands import (
    DESIGN_FILES,
    PLAN_FILES,
    REVIEW_FILES,
    design,
    load_policy,
    plan,
    review,
    score,
)
lazy from steadylift.campaign.sample import sample_customers, sample_last_period, sample_pilot
lazy from steadylift.campaign.sentences import describe_targets
lazy from steadylift.campaign.storage import check_output_directory, check_targets, save_targets
lazy from steadylift.io.sources import split_source

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130


def main(command_line: Sequence[str] | None = None) -> int:
    arguments = _create_parser().parse_args(command_line)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Labels may not fit the terminal's code page.
        sys.stdout.reconfigure(errors="replace")
    logger = logging.getLogger("steadylift")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    # A scheduler's request to stop gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.run(arguments)
    except InputError as error:
        is_book_command = arguments.run in {_run_book, _run_notebooks, _run_sweep}
        message = (
            str(error) if is_book_command else error.format_message(Parameter.format_as_option)
        )
        print(f"steadylift: {message}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except (BuildError, OSError) as error:
        print(f"steadylift: {error}", file=sys.stderr)
        return EXIT_FAILURE
    except KeyboardInterrupt as interruption:
        print(f"\nsteadylift: {str(interruption) or 'Interrupted.'}", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="steadylift", description="Choosing whom to contact in a retention campaign."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_book_commands(subparsers)
    _add_campaign_commands(subparsers)
    return parser


def _add_book_commands(subparsers: Any) -> None:
    parser = subparsers.add_parser("book", help="build the book")
    parser.set_defaults(run=_run_book)
    _add_parameter_arguments(parser)
    parser.add_argument(
        "--only", action="append", default=[], metavar="CHAPTER", help="build just this; repeatable"
    )
    parser.add_argument(
        "--pdf", action="store_true", help="also write book.pdf, and figures and tables for a paper"
    )
    parser.add_argument(
        "--out", type=Path, default="_build", metavar="DIR", help="where to write (default: _build)"
    )

    parser = subparsers.add_parser("sweep", help="run paper 1's study over a grid of parameters")
    parser.set_defaults(run=_run_sweep)
    parser.add_argument(
        "--grid",
        nargs="+",
        action="append",
        required=True,
        metavar=("NAME", "VALUE"),
        help="a parameter and its values; repeatable",
    )
    _add_parameter_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    parser = subparsers.add_parser("notebooks", help="write notebooks for students")
    parser.set_defaults(run=_run_notebooks)
    parser.add_argument("directory", type=Path, metavar="DIR", help="existing files are kept")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--solutions", action="store_true", help="include the solutions")
    kind.add_argument("--nbgrader", action="store_true", help="write graded assignments instead")
    parser.add_argument("--student", metavar="NAME", help="give this student independent data")
    _add_parameter_arguments(parser)

    parser = subparsers.add_parser("parameters", help="list the book's parameters")
    parser.set_defaults(run=_print_parameters)


def _add_parameter_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter; repeatable, and overrides -f",
    )
    parser.add_argument(
        "-f",
        "--file",
        type=Path,
        action="append",
        default=[],
        metavar="PARAMS.yaml",
        help="read parameters from a file",
    )


def _add_campaign_commands(subparsers: Any) -> None:
    parser = subparsers.add_parser("design", help="draw a pilot from a table of customers")
    parser.set_defaults(run=_run_design)
    parser.add_argument("customers", metavar="CUSTOMERS", help="with last period's outcome")
    add_arguments(parser, DesignOptions)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    parser = subparsers.add_parser("plan", help="decide a campaign from a pilot's results")
    parser.set_defaults(run=_run_plan)
    parser.add_argument("pilot", metavar="PILOT", help="a CSV, TSV, Excel or Parquet file")
    add_arguments(parser, PlanOptions)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    parser = subparsers.add_parser("score", help="apply a plan to new customers")
    parser.set_defaults(run=_run_score)
    parser.add_argument("plan", type=Path, metavar="PLAN_DIR")
    parser.add_argument("customers", metavar="CUSTOMERS")
    add_arguments(parser, ScoreOptions)
    parser.add_argument("--out", type=Path, required=True, metavar="TARGETS.csv")

    parser = subparsers.add_parser("review", help="compare a campaign's results with its plan")
    parser.set_defaults(run=_run_review)
    parser.add_argument("plan", type=Path, metavar="PLAN_DIR")
    parser.add_argument("results", metavar="RESULTS", help="the targets, with the outcome added")
    add_arguments(parser, FileOptions)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    parser = subparsers.add_parser("sample", help="write an invented pilot and customers to try")
    parser.set_defaults(run=_write_sample)
    parser.add_argument("directory", type=Path, metavar="DIR")


def _read_settings(arguments: argparse.Namespace) -> Settings:
    from_files = {}
    for path in arguments.file:
        from_files.update(read_parameters(path))
    overrides: dict[str, Any] = dict(arguments.parameter)
    for repeatable in overrides.keys() & {"exclude", "post_treatment"}:  # As with `plan`.
        overrides[repeatable] = [value for name, value in arguments.parameter if name == repeatable]
    if len({value for name, value in arguments.parameter if name == "learners"}) > 1:
        raise InputError("learners is set twice. Name one function that returns all the learners.")
    return Settings(**from_files | overrides)


def _run_book(arguments: argparse.Namespace) -> None:
    settings = _read_settings(arguments)
    gc.set_threshold(100_000)  # Imports and notebooks make many objects, and little garbage.
    # JupyterLab installs this optional dependency of jsonschema. Its import takes up to a second,
    # and no notebook's schema uses it.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    pages = [find_page(name) for name in arguments.only]
    print(build_book(settings, arguments.out.expanduser(), pages, arguments.pdf))


def _run_sweep(arguments: argparse.Namespace) -> None:
    grid: dict[str, list[str]] = {}
    for name, *values in arguments.grid:
        is_number = name in PARAMETERS and isinstance(PARAMETERS[name].metadata["domain"], Number)
        if is_number and any("," in value for value in values):
            # Not split, because the comma may be a decimal or thousands separator.
            raise InputError(
                f"--grid {name} has a comma. Separate its values by spaces, as in --grid cost 5 15."
            )
        grid.setdefault(name, []).extend(values)
    settings = _read_settings(arguments)
    gc.set_threshold(100_000)
    print(write_sweep(grid, settings, arguments.out.expanduser()))


def _run_notebooks(arguments: argparse.Namespace) -> None:
    parameters = _read_settings(arguments).as_dict()
    if arguments.student is not None:
        parameters["seed"] = derive_student_seed(arguments.student, parameters["seed"])
    if arguments.nbgrader:
        notebooks = make_assignments(parameters)
    else:
        notebooks = make_handouts(parameters, arguments.solutions)
    is_written = write_notebooks(arguments.directory, notebooks)
    for path, is_new in is_written.items():
        print(f"Wrote {path}" if is_new else f"Kept {path}, which was there already")
    if arguments.student is not None and not all(is_written.values()):
        print("--student did not change the kept notebooks. Give each student a new directory.")


def _print_parameters(arguments: argparse.Namespace) -> None:
    for name, parameter in PARAMETERS.items():
        description = f"{parameter.metadata['meaning']} Domain: {parameter.metadata['domain']}."
        print(f"{name} = {format_parameter(parameter.default)}")
        print(textwrap.indent(textwrap.fill(description, 92), "    "))


def _run_design(arguments: argparse.Namespace) -> None:
    _check_output_early(arguments.out, DESIGN_FILES, _list_paths(arguments.customers))
    result = design(arguments.customers, **get_options(arguments, DesignOptions))
    result.save(arguments.out)
    print(f"{result}\n{arguments.out / 'report.html'}")


def _run_plan(arguments: argparse.Namespace) -> None:
    options = get_options(arguments, PlanOptions)
    history = chain(*options.get("history", []))
    tables = _list_paths(arguments.pilot, options.get("customers"), *history)
    _check_output_early(arguments.out, PLAN_FILES, tables, _list_paths(options.get("previous")))
    result = plan(arguments.pilot, **options)
    result.save(arguments.out)
    print(f"Verdict: {result.verdict}\n{result}\n{arguments.out / 'report.html'}")


def _run_score(arguments: argparse.Namespace) -> None:
    options = get_options(arguments, ScoreOptions)
    inputs = _list_paths(arguments.customers, options.get("previous"))
    inputs += [*arguments.plan.glob("*.json"), arguments.plan / "targets.csv"]
    check_targets(arguments.out, inputs, load_policy(arguments.plan))
    targets = score(arguments.plan, arguments.customers, **options)
    save_targets(targets, arguments.out)
    print(*describe_targets(targets.attrs), arguments.out, sep="\n")


def _run_review(arguments: argparse.Namespace) -> None:
    _check_output_early(arguments.out, REVIEW_FILES, [], _list_paths(arguments.results))
    result = review(arguments.plan, arguments.results, **get_options(arguments, FileOptions))
    result.save(arguments.out)
    print(f"Verdict: {result.verdict}\n{result}\n{arguments.out / 'report.html'}")


def _list_paths(*sources: str | None) -> list[Path]:
    return [split_source(source)[0] for source in sources if source is not None]


def _check_output_early(
    directory: Path,
    file_names: Sequence[str],
    hashed_inputs: Sequence[Path],
    other_inputs: Sequence[Path] = (),
) -> None:
    """Refuse an output directory before the slow work, as `save` would refuse it after."""
    # If an input is missing, the command reports it.
    if all(path.is_file() for path in hashed_inputs):
        hashes = [hash_file(path) for path in hashed_inputs]
        check_output_directory(directory, file_names, [*hashed_inputs, *other_inputs], hashes)


def _write_sample(arguments: argparse.Namespace) -> None:
    customers = sample_customers(40_000, 1, 10_001)
    tables = {
        "pilot.csv": sample_pilot(),
        "customers.csv": customers,
        "last_period.csv": sample_last_period(customers, 1),
    }
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        path = arguments.directory / name
        if path.exists():
            print(f"Kept {path}, which was there already")
        else:
            table.to_csv(path, index=False, mode="x")
            print(f"Wrote {path}")
