"""Writing results atomically, and never over a file that cannot be made again."""

import codecs
import filecmp
import json
import logging
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import duckdb
lazy import pyarrow

from steadylift.cache import hash_file
from steadylift.campaign.policy import LAUNCH_VERDICTS, Policy
from steadylift.campaign.target_files import (
    COMMON_COLUMNS,
    MAX_CUSTOMERS,
    OTHER_COLUMNS,
    read_targets,
)
from steadylift.errors import InputError
from steadylift.io.cells import escape_formulas, parse_booleans
from steadylift.io.output import (
    OutputDirectory,
    check_output_path,
    copy_permissions,
    create_staging_directory,
    find_unused_path,
    ignore_signals,
)
from steadylift.io.sources import WORKBOOK_SUFFIXES
from steadylift.io.tables import read_table

SUMMARY_FILE = "summary.json"
SUMMARY_FORMAT = 1
IRREPLACEABLE_FILES = ("targets.csv", "policy.json", "assignment.csv")
type Content = str | pd.DataFrame

log = logging.getLogger(__name__)


def to_json_types(value: Any) -> Any:
    """Convert `value` to JSON's types. A number that is not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(name): to_json_types(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_output_directory(
    directory: Path, names: Collection[str], inputs: Collection[Path], input_hashes: list[str]
) -> tuple[OutputDirectory, bool]:
    """Return the output directory, and whether it holds a launch or a pilot's assignment.

    A file may be replaced only if the last run of this command wrote it, and it is unchanged. A
    launch must also have the same `input_hashes`, or it may be a campaign that is under way.
    """
    try:
        last_summary = json.loads((directory / SUMMARY_FILE).read_bytes())
        hashes = {SUMMARY_FILE: hash_file(directory / SUMMARY_FILE)} | dict(last_summary["files"])
    except OSError, ValueError, LookupError, TypeError:
        last_summary = {}
        hashes = {}
    is_same_command = set(hashes) == {SUMMARY_FILE, *names}
    output = OutputDirectory(directory, hashes if is_same_command else {})
    output.check([*names, SUMMARY_FILE], inputs)
    if edited_name := next(filter(output.is_edited, names), None):
        raise InputError(f"{directory / edited_name} was edited. Choose another output directory.")

    has_policy = (directory / "policy.json").exists()
    has_assignment = (directory / "assignment.csv").exists() and "assignment.csv" in output.written
    is_launch = has_assignment or (has_policy and last_summary.get("verdict") in LAUNCH_VERDICTS)
    if is_launch and last_summary.get("made_from") != input_hashes:
        raise InputError(
            f"{directory} holds a plan that these files cannot make again, and its campaign may be "
            "under way. Choose another output directory, or delete that one."
        )
    return output, is_launch


def save_directory(
    directory: Path,
    files: Mapping[str, Content],
    summary: Mapping[str, Any],
    inputs: Collection[Path],
    input_hashes: list[str],
) -> None:
    """Write the files, and a summary that records their hashes. A different launch is kept."""
    directory = directory.resolve()
    output, _ = check_output_directory(directory, files, inputs, input_hashes)
    is_atomic = not directory.exists() or output.can_swap()
    parent = directory.parent if is_atomic else directory
    with create_staging_directory(parent, directory.name) as staging_directory:
        copy_permissions(directory, staging_directory)  # Customers' data stay as private.
        for name, content in files.items():
            _write_file(content, staging_directory / name, replaced=directory / name)
        hashes = {name: hash_file(staging_directory / name) for name in files}
        summary = {**summary, "files": hashes}
        if input_hashes:
            summary["made_from"] = input_hashes
        summary_text = json.dumps(summary, indent=1, ensure_ascii=False) + "\n"
        summary_path = staging_directory / SUMMARY_FILE
        _write_file(summary_text, summary_path, replaced=directory / SUMMARY_FILE)

        # Another run may have written the directory in the meantime.
        output, is_launch = check_output_directory(directory, files, inputs, input_hashes)
        needs_backup = is_launch and any(
            output.written[name] != hashes[name] for name in IRREPLACEABLE_FILES if name in hashes
        )
        with ignore_signals():
            if not directory.exists():
                staging_directory.rename(directory)
            elif is_atomic:
                if backup_directory := output.swap(staging_directory, needs_backup):
                    log.info("The last plan is kept as %s", backup_directory)
            elif needs_backup:
                raise InputError(
                    f"{directory} holds another plan, which cannot be replaced in one step, since "
                    "the directory is in use or holds much else. Choose another output directory."
                )
            else:  # The policy is the last of the files, so half a plan is never used.
                output.replace_files(
                    staging_directory, {SUMMARY_FILE: hash_file(summary_path)} | hashes
                )


def check_targets(path: Path, inputs: Iterable[Path], policy: Policy) -> None:
    """Raise `InputError` if `path` holds anything but an unedited list of this policy."""
    check_output_path(path, inputs)
    if path.suffix.lower() in {*WORKBOOK_SUFFIXES, ".parquet", ".pq", ".zip", ".gz"}:
        raise InputError(f"A list is written as CSV, so {path.name} would mislead. Use .csv.")
    if not path.exists() or not path.stat().st_size:
        return
    try:
        table = read_table(path, COMMON_COLUMNS, MAX_CUSTOMERS)
        if set(table.cells.columns[1:]) - set(OTHER_COLUMNS) != set(COMMON_COLUMNS):
            raise InputError("It has other columns.")
        if parse_booleans(table.cells["selected"]).any():
            _, customer_count = read_targets(policy, table)
            if customer_count != len(table.cells):
                raise InputError("Rows were added or removed.")
    except InputError as error:
        raise InputError(
            f"{path} is not an unedited list of this plan's, so it could not be made again. "
            "Choose another output path."
        ) from error


def save_targets(targets: pd.DataFrame, path: Path) -> None:
    """Write a list. A different list at `path` is kept, since its customer table may be gone."""
    with create_staging_directory(path.parent, path.name) as staging_directory:
        staged_path = staging_directory / path.name
        _write_file(targets, staged_path, replaced=path)
        with ignore_signals():
            has_list = path.exists() and path.stat().st_size > 0
            if has_list and not filecmp.cmp(path, staged_path, shallow=False):
                backup_path = path.rename(find_unused_path(path, "earlier"))
                log.info("The last list is kept as %s", backup_path)
            staged_path.replace(path)


def _write_file(content: Content, path: Path, replaced: Path) -> None:
    """Write a file, which has the permissions of the `replaced` one before it holds any data."""
    try:
        path.touch()
        copy_permissions(replaced, path)
        if isinstance(content, str):
            path.write_bytes(content.encode())
        else:
            _write_csv(content, path)
    except (OSError, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).rpartition(": ")[2]
        raise OSError(f"Cannot write {path.name}: {cause}. Nothing was replaced.") from error


def _write_csv(targets: pd.DataFrame, path: Path) -> None:
    table = targets.copy(deep=False)
    for name in table.select_dtypes("category"):
        labels = escape_formulas(pd.Series(table[name].cat.categories, dtype="str"))
        table[name] = table[name].cat.rename_categories(list(labels))
    for name in table.select_dtypes("str"):
        table[name] = escape_formulas(table[name])
    table.columns = list(escape_formulas(pd.Series(table.columns)))
    table.attrs = {}
    # DuckDB is many times faster than pandas at this.
    with duckdb.connect(config={"autoload_known_extensions": False}) as database:
        # In a notebook without ipywidgets the bar is off already, and DuckDB refuses the request.
        with suppress(duckdb.InvalidInputException):
            database.execute("SET enable_progress_bar = false")
        rows = database.from_arrow(pyarrow.Table.from_pandas(table, preserve_index=False))
        rows.write_csv(str(path.resolve()), header=True, compression="none", use_tmp_file=False)
    if not _is_ascii(table):
        # Without a byte order mark, Excel reads UTF-8 as the local code page.
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())


def _is_ascii(table: pd.DataFrame) -> bool:
    texts = [table.columns, *(table[name] for name in table.select_dtypes("str"))]
    texts += [table[name].cat.categories for name in table.select_dtypes("category")]
    return all(pd.Series(text, dtype="str").dropna().str.isascii().all() for text in texts)
