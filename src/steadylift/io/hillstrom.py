"""Download and validation of Kevin Hillstrom's e-mail trial, which we may not redistribute."""

import hashlib
import logging
import os
from functools import cache
from pathlib import Path

lazy import numpy as np
lazy import pandas as pd
lazy import pooch  # Lazy, because in a notebook its import prints a warning about widgets.

from steadylift.cache import cached, get_cache_directory
from steadylift.errors import InputError
lazy from steadylift.io.cells import parse_numbers
lazy from steadylift.io.tables import read_table

FILE_NAME = "hillstrom.csv"
PUBLISHED_NAME = "Kevin_Hillstrom_MineThatData_E-MailAnalytics_DataMiningChallenge_2008.03.20.csv"
URL = f"http://www.minethatdata.com/{PUBLISHED_NAME}"
URL_VARIABLE = "STEADYLIFT_HILLSTROM_URL"
FILE_SHA256 = "0e5893329d8b93cefecc571777672028290ab69865718020c78c7284f291aece"
# The hash of the sorted, parsed values, which is the same for a copy saved by another program.
CONTENT_SHA256 = "53e6ecd277a9e3de1ef68ffd293e92722d60a5211d858ac89986015b4c61651b"
CUSTOMER_COUNT = 64_000
DOWNLOAD_INSTRUCTIONS = (
    f"To use the real trial, download <{URL}>, save it in a folder as `{FILE_NAME}`, and set "
    "`STEADYLIFT_DATA` to that folder."
)
CONNECT_TIMEOUT_SECONDS = 5
READ_TIMEOUT_SECONDS = 30
RETRY_COUNT = 2

NUMERIC_COLUMNS = ["recency", "history", "mens", "womens", "newbie"]
# Ordinal encodings, because distances need numeric features. "Surburban" is the file's spelling.
ORDINAL_ENCODINGS = {
    "zip_code": {"rural": 0, "surburban": 1, "suburban": 1, "urban": 2},
    "channel": {"phone": 0, "multichannel": 1, "web": 2},
    "segment": {"no e-mail": 0, "mens e-mail": 1, "womens e-mail": 2},
}

log = logging.getLogger(__name__)


def load_hillstrom() -> pd.DataFrame | None:
    """Return the trial, or None if the file is unavailable."""
    path = find_hillstrom()
    return read_hillstrom(path) if path else None


def find_hillstrom(download: bool = True) -> Path | None:
    """Return the file in `STEADYLIFT_DATA`, or else a checksum-verified download, or else None."""
    data_directory = os.environ.get("STEADYLIFT_DATA")
    if data_directory:
        for name in (FILE_NAME, PUBLISHED_NAME):
            path = Path(data_directory).expanduser().resolve() / name
            if path.is_file():
                return path
    path = get_cache_directory() / "data" / FILE_NAME
    if download:
        _download_file(os.environ.get(URL_VARIABLE, URL), path)
    return path if path.is_file() else None


@cache
def _download_file(url: str, path: Path) -> None:
    """Download `url` to `path`. Memoized, so that an offline process times out only once."""
    if url != "off":
        pooch.get_logger().setLevel(logging.WARNING)
        downloader = pooch.HTTPDownloader(timeout=(CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS))
        try:
            registry = pooch.Pooch(
                path=path.parent,
                base_url="",
                registry={path.name: FILE_SHA256},
                urls={path.name: url},
                retry_if_failed=RETRY_COUNT,
            )
            registry.fetch(path.name, downloader=downloader)
        except (OSError, ValueError) as error:  # pooch raises ValueError for a wrong checksum.
            log.info("Could not download Hillstrom's file: %s", error)
    if not path.is_file():
        log.info("Paper 2 will be taught on simulated customers. %s", DOWNLOAD_INSTRUCTIONS)


@cached
def read_hillstrom(path: Path) -> pd.DataFrame:
    """Return numeric columns: seven features, `segment` (the arm), `visit` and `conversion`."""
    numbers = _read_numbers(path)
    if len(numbers) != CUSTOMER_COUNT:
        raise InputError(
            f"{path} has {len(numbers):,} customers; Hillstrom's has {CUSTOMER_COUNT:,}."
        )
    if _compute_content_checksum(numbers) != CONTENT_SHA256:
        raise InputError(f"{path} has Hillstrom's columns, but other values. Replace it: {URL}")
    return numbers


def _compute_content_checksum(numbers: pd.DataFrame) -> str:
    """Hash the values, rounded to two decimals, independently of the row order."""
    cents = (numbers.sort_values(list(numbers)).to_numpy() * 100).round()
    return hashlib.sha256(cents.astype("<i8").tobytes()).hexdigest()


def _read_numbers(path: Path) -> pd.DataFrame:
    required_columns = [*NUMERIC_COLUMNS, *ORDINAL_ENCODINGS, "visit", "conversion"]
    table = read_table(path, required_columns, max_rows=2 * CUSTOMER_COUNT).select_columns(
        required_columns
    )
    numbers = {}
    for name, cells in table.cells.items():
        if name in ORDINAL_ENCODINGS:
            numbers[name] = cells.str.lower().map(ORDINAL_ENCODINGS[name]).to_numpy(dtype=float)
        else:
            numbers[name] = parse_numbers(cells, table.decimal)
        invalid_cells = cells[np.isnan(numbers[name])].fillna("")
        if len(invalid_cells):
            raise InputError(
                f"{path}: {invalid_cells.iloc[0]!r} in column {name!r} is not a value of "
                f"Hillstrom's trial. Replace the file: {URL}"
            )
    return pd.DataFrame(numbers)
