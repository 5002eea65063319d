"""Links into folded tables, search and downloads, from file:// in Firefox."""

import json
import os
import shutil

import pytest

marionette = pytest.importorskip("marionette_driver")  # Installed on Linux only.


TIMEOUT_SECONDS = 20


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(download_directory, tmp_path_factory):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if not executable and not os.environ.get("CI"):
        pytest.skip("Firefox is not installed")
    preferences = {
        "browser.download.dir": str(download_directory),
        "browser.download.folderList": 2,  # Use the directory above.
        "network.dns.disabled": True,
    }
    log_path = tmp_path_factory.mktemp("firefox") / "gecko.log"
    browser = marionette.marionette.Marionette(
        bin=executable, headless=True, port=0, prefs=preferences, gecko_log=str(log_path)
    )
    browser.start_session()
    yield browser
    browser.cleanup()


def wait_until(firefox, condition):
    return marionette.Wait(firefox, timeout=TIMEOUT_SECONDS).until(lambda _: condition())


def test_link_opens_folded_table(book, firefox):
    anchor = "table-evidence-beats-traditional"
    firefox.navigate(f"{(book / 'html/08_findings.html').as_uri()}#{anchor}")
    script = """const table = document.getElementById(arguments[0]);
        const top = table.getBoundingClientRect().top;
        return table.closest("details").open && top >= -1 && top < window.innerHeight"""
    assert wait_until(firefox, lambda: firefox.execute_script(script, [anchor]))


@pytest.mark.parametrize("query", ["28,180", "28,180.0"])
def test_search_finds_published_number(book, firefox, query):
    firefox.navigate(f"{(book / 'html/search.html').as_uri()}?q={query}")
    links = wait_until(firefox, lambda: firefox.find_elements("css selector", ".search a"))
    targets = [link.get_attribute("href") for link in links]
    assert "04_selection.html#table-panel-b-as-published" in targets


def test_notebook_downloads(book, firefox, download_directory):
    firefox.navigate((book / "html/04_selection.html").as_uri())
    firefox.execute_script("document.querySelector('a.download').click()")
    path = download_directory / "04_selection.ipynb"
    wait_until(firefox, lambda: path.exists() and path.read_bytes().endswith(b"}"))
    sources = ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
    assert any("value = 240.0" in source for source in sources)
