import hashlib
import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from steadylift import InputError
from steadylift.io import hillstrom
from steadylift.io.hillstrom import find_hillstrom, read_hillstrom
from steadylift.papers.hillstrom import make_email_experiment


@pytest.fixture
def served_path(tmp_path, monkeypatch):
    """Serve a file on loopback, with an empty cache and no data directory. Yields its path."""
    (tmp_path / "served.csv").write_bytes(b"the trial")
    monkeypatch.setattr(hillstrom, "FILE_SHA256", hashlib.sha256(b"the trial").hexdigest())
    monkeypatch.setattr(hillstrom, "RETRY_COUNT", 0)
    monkeypatch.delenv("STEADYLIFT_DATA", raising=False)
    monkeypatch.setenv("STEADYLIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.csv"
        monkeypatch.setenv(hillstrom.URL_VARIABLE, url)
        yield tmp_path / "served.csv"
        server.shutdown()


def test_find_hillstrom_downloads_once(served_path):
    assert find_hillstrom().read_bytes() == b"the trial"
    served_path.unlink()
    assert find_hillstrom().read_bytes() == b"the trial"


def test_find_hillstrom_returns_none_for_wrong_checksum_or_missing_file(served_path):
    served_path.write_bytes(b"a login page")
    assert find_hillstrom() is None
    served_path.unlink()
    hillstrom._download_file.cache_clear()
    assert find_hillstrom() is None
    assert find_hillstrom(download=False) is None


def test_find_hillstrom_memoizes_failed_download(served_path):
    moved_path = served_path.rename(served_path.with_name("moved.csv"))
    assert find_hillstrom() is None
    moved_path.rename(served_path)
    assert find_hillstrom() is None


def test_find_hillstrom_returns_none_on_timeout_or_refused_connection(served_path, monkeypatch):
    monkeypatch.setattr(hillstrom, "READ_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_socket:
        monkeypatch.setenv(
            hillstrom.URL_VARIABLE, f"http://127.0.0.1:{unresponsive_socket.getsockname()[1]}/"
        )
        assert find_hillstrom() is None
    hillstrom._download_file.cache_clear()
    assert find_hillstrom() is None


def test_find_hillstrom_prefers_data_directory(served_path, tmp_path, monkeypatch):
    (tmp_path / "hillstrom.csv").write_bytes(b"local copy")
    monkeypatch.setenv("STEADYLIFT_DATA", str(tmp_path))
    assert find_hillstrom().read_bytes() == b"local copy"


def test_read_hillstrom_matches_published_counts(data_directory):
    table = read_hillstrom(data_directory / "hillstrom.csv")
    pooled = make_email_experiment(table)
    assert len(pooled) == 64_000
    assert pooled.treatment.sum() == 42_694
    assert pooled.outcome.sum() == 578
    mens = make_email_experiment(table, "mens")
    assert len(mens) == 42_613
    assert mens.outcome[mens.treatment].sum() == 267


def test_read_hillstrom_returns_same_keys_for_reformatted_copy(data_directory, tmp_path):
    table = pd.read_csv(data_directory / "hillstrom.csv").sample(frac=1, random_state=0)
    table.rename(columns=str.upper).to_csv(
        tmp_path / "copy.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n\r\n"
    )
    copy = read_hillstrom(tmp_path / "copy.csv")
    original = read_hillstrom(data_directory / "hillstrom.csv")
    assert set(make_email_experiment(copy).keys) == set(make_email_experiment(original).keys)


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda table: table.head(100), "has 100 customers"),
        (lambda table: table.drop(columns="newbie"), "Unknown column 'newbie'"),
        (lambda table: table.assign(conversion=0), "other values"),
        (lambda table: table.assign(channel="Fax"), "'Fax' in column 'channel'"),
    ],
)
def test_read_hillstrom_raises_for_modified_file(data_directory, tmp_path, corrupt_table, message):
    corrupt_table(pd.read_csv(data_directory / "hillstrom.csv")).to_csv(
        tmp_path / "bad.csv", index=False
    )
    with pytest.raises(InputError, match=message):
        read_hillstrom(tmp_path / "bad.csv")


def test_find_hillstrom_retries_failed_request(served_path, monkeypatch):
    moved_path = served_path.rename(served_path.with_name("moved.csv"))
    monkeypatch.setattr(hillstrom, "RETRY_COUNT", 1)
    monkeypatch.setattr("time.sleep", lambda seconds: moved_path.rename(served_path))
    assert find_hillstrom().read_bytes() == b"the trial"
