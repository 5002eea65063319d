"""A build's effects on the output directory, tested on a two-page book for speed."""

import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from steadylift import InputError
from steadylift.book.build import lock_output_directory, publish_book, read_manifest
from steadylift.book.pages import get_source_directory

# Special values of the parameter make the page raise (13), warn (14), import matplotlib (16),
# interrupt the build (99) or kill it (66).
PAGE_TEMPLATE = """# %% [markdown]
# # {name}
#
# [A link that must resolve when its page comes from the cache](notes.md#details)

# %% tags=["parameters"]
{parameter} = 1

# %%
import os, pathlib, time, warnings
import pandas as pd
from steadylift.book import show

assert not {{"value", "cost"}} <= set(globals())
if {parameter} == 13:
    raise ZeroDivisionError("unlucky")
if {parameter} == 14:
    warnings.warn("doubtful")
if {parameter} == 16:
    import matplotlib.figure, matplotlib.style
if {parameter} == 99:
    os.kill(os.getppid(), 2)
    time.sleep(60)
if {parameter} == 66:
    os.kill(os.getppid(), 9)
    os._exit(0)
show.table(pd.DataFrame({{"x": [{parameter}]}}), "{name}", "A table.")
"""
CLI_SCRIPT = """
import pathlib, sys
from steadylift.book import pages
pages.get_source_directory = lambda: pathlib.Path("sources").resolve()
from steadylift.cli import main
sys.exit(main())
"""


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file() and path.name != "lock"]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def run_build(project, *options):
    command = [sys.executable, "-c", CLI_SCRIPT, "book", *options]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    project = tmp_path_factory.mktemp("small")
    page_directory = project / "sources/book"
    (page_directory / "_static").mkdir(parents=True)
    shutil.copy(get_source_directory() / "_config.yml", page_directory.parent)
    (page_directory / "front.py").write_text(PAGE_TEMPLATE.format(name="front", parameter="value"))
    (page_directory / "back.py").write_text(PAGE_TEMPLATE.format(name="back", parameter="cost"))
    shutil.copy(get_source_directory() / "book/references.bib", page_directory)
    (page_directory / "notes.md").write_text("# Notes\n\n## Details\n\nText.\n")
    toc = "format: jb-book\nroot: book/front\nparts:\n- chapters:\n"
    toc += "  - file: book/back\n  - file: book/notes\n"
    (page_directory.parent / "_toc.yml").write_text(toc)
    process = run_build(project)
    assert process.returncode == 0, process.stderr
    return project


@pytest.fixture
def project(built_project, tmp_path):
    return shutil.copytree(built_project, tmp_path / "copy")


def test_build_failure_names_page_and_keeps_previous_book(project):
    before = read_files(project)
    process = run_build(project, "-p", "cost", "13", "-p", "value", "7")
    assert process.returncode == 1
    assert "back failed with ZeroDivisionError: unlucky" in process.stderr
    assert "Traceback" not in process.stderr
    assert read_files(project) == before


def test_page_warning_fails_every_build_and_keeps_previous_book(project):
    before = read_files(project)
    for _ in range(2):  # The second build would succeed if the page had been cached.
        process = run_build(project, "-p", "cost", "14")
        assert process.returncode == 1
        assert re.search("back warned: .*UserWarning: doubtful", process.stderr)
        assert "Traceback" not in process.stderr
    assert read_files(project) == before


def test_matplotlib_startup_warnings_do_not_fail_build(project, monkeypatch):
    (project / "matplotlibrc").write_text("a.setting.long.gone: 1")
    monkeypatch.setenv("MATPLOTLIBRC", str(project / "matplotlibrc"))
    # This directory cannot be created, so matplotlib warns and rebuilds its font cache.
    monkeypatch.setenv("MPLCONFIGDIR", str(project / "matplotlibrc" / "config"))
    process = run_build(project, "-p", "cost", "16")
    assert process.returncode == 0, process.stderr
    assert (project / "_build/tables/back.csv").read_bytes() == b"x\n16\n"


@pytest.mark.skipif(os.name == "nt", reason="a process cannot send Ctrl-C to just its parent")
def test_interrupt_names_page_and_keeps_previous_book(project):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
    before = read_files(project)
    process = run_build(project, "-p", "cost", "99")
    assert process.returncode == 130
    assert "Interrupted while running back" in process.stderr
    assert "Traceback" not in process.stderr
    assert read_files(project) == before


@pytest.mark.skipif(os.name == "nt", reason="the page kills its parent with a POSIX signal")
def test_killed_and_concurrent_builds_leave_consistent_book(project):
    before = read_files(project / "_build/html")
    assert run_build(project, "-p", "cost", "66").returncode == -9
    assert read_files(project / "_build/html") == before
    with ThreadPoolExecutor() as pool:
        processes = pool.map(
            lambda price: run_build(project, "-p", "cost", price, "-p", "value", price), ["3", "4"]
        )
    assert [process.returncode for process in processes] == [0, 0]
    assert set(read_files(project / "_build/tables").values()) in ({b"x\n3\n"}, {b"x\n4\n"})
    assert not any(path.is_dir() for path in (project / "_build/.steadylift").iterdir())


def test_only_keeps_valid_pages_and_never_mixes_parameters(project):
    assert run_build(project, "--only", "back", "-p", "cost", "2").returncode == 0
    assert read_files(project / "_build/tables") == {
        "front.csv": b"x\n180\n",
        "back.csv": b"x\n2\n",
    }
    assert run_build(project, "--only", "front").returncode == 0
    assert read_files(project / "_build/tables") == {"front.csv": b"x\n180\n"}
    assert b"was not built" in (project / "_build/html/back.html").read_bytes()


def test_unchanged_build_is_skipped_unless_files_change(project):
    assert "Nothing has changed" in run_build(project).stderr
    (project / "_build/html/back.html").unlink()
    assert "Rendering" in run_build(project).stderr
    assert (project / "_build/html/back.html").exists()
    (project / "sources/book/_static/new.css").write_text("")
    assert run_build(project).returncode == 0
    assert (project / "_build/html/_static/new.css").exists()


def test_page_cannot_read_previous_page_variables(project):
    process = run_build(project, "-p", "value", "21", "-p", "cost", "21", "-p", "workers", "1")
    assert process.returncode == 0, process.stderr


def publish_files(output_directory, files):
    with lock_output_directory(output_directory) as scratch:
        for name, text in files.items():
            path = scratch / "finished" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        publish_book(read_manifest(output_directory)[0], scratch / "finished", {})


def test_publish_removes_only_files_of_previous_build(tmp_path):
    publish_files(tmp_path, {"html/old.html": "1", "html/page.html": "1", "notes.ipynb": "1"})
    (tmp_path / "html/CNAME").write_text("mine")
    (tmp_path / "notes.ipynb").write_text("edited")
    publish_files(tmp_path, {"html/page.html": "2", "notes.ipynb": "2"})
    assert {name: content for name, content in read_files(tmp_path).items() if name[0] != "."} == {
        "html/CNAME": b"mine",
        "html/page.html": b"2",
        "notes.ipynb": b"2",
        "notes.edited-1.ipynb": b"edited",
    }


@pytest.mark.parametrize("name", ["html", "parameters.yaml"])
def test_publish_never_overwrites_unrelated_file(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        publish_files(tmp_path, {"html/index.html": "", "parameters.yaml": ""})
    assert read_files(tmp_path) == {name: b"mine"}
