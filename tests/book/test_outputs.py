import os
import subprocess
import sys
import zipfile

import nbformat
import pandas as pd
import pytest
import yaml

from steadylift import Settings, run_study
from steadylift.book.pages import get_source_directory, list_notebook_pages
from steadylift.book.render import extract_tables

REQUIRED_COLUMNS = {
    "performance": "regime model win_share mean_ir mean_qini uplift_at_10 target_fraction",
    "runs": "regime seed model",
    "stability": "regime model target_jaccard persuadable_jaccard target_agreement",
    "segments": "rule n share targeted_n target_rate observed_uplift",
    "scorecard": "source quantity published ours verdict",
}


def read_table(book, name):
    return pd.read_csv(book / "tables" / f"{name}.csv")


@pytest.mark.parametrize("name", REQUIRED_COLUMNS)
def test_tables_have_required_columns(book, name):
    assert set(REQUIRED_COLUMNS[name].split()) <= set(read_table(book, name))
    if name != "scorecard":
        assert set(REQUIRED_COLUMNS[name].split()) <= set(read_table(book, f"{name}_as_published"))


def test_leaf_selection_has_every_radius_and_method(book, data_directory):
    leaves = read_table(book, "leaf_selection")
    assert {"radius", "method", "mean_uplift", "failures", "campaign_size"} <= set(leaves)
    assert len(leaves.groupby(["radius", "method"])) == 48
    assert set(leaves["failures"] + leaves["successes"]) == {40}


def test_parameters_reach_every_notebook_and_table(book):
    parameters = yaml.safe_load((book / "parameters.yaml").read_text())
    assert Settings(**parameters) == Settings(
        value=240, cost=10, n_seeds=3, mc_runs=40, n_trees=2, seed=5
    )
    for page in list_notebook_pages():
        cells = nbformat.read(book / "notebooks" / f"{page.name}.ipynb", 4).cells
        source = next(cell.source for cell in cells if "injected-parameters" in cell.metadata.tags)
        injected = {}
        exec(source, {}, injected)
        assert injected == {name: parameters[name] for name in page.list_parameters()}
    expected = run_study(Settings(**parameters)).performance
    pd.testing.assert_frame_equal(read_table(book, "performance"), expected)
    published = run_study(Settings(**parameters), as_published=True).performance
    pd.testing.assert_frame_equal(read_table(book, "performance_as_published"), published)
    reproduced = read_table(book, "scorecard").set_index("quantity")["ours"]
    assert reproduced["Semisynthetic, Model 4: Mean IR"] == pytest.approx(published["mean_ir"][3])
    assert set(read_table(book, "scorecard")["verdict"]) <= {"not compared", "not run"}


def test_outputs_contain_no_local_paths(book):
    local_paths = [book.parent, sys.prefix, get_source_directory()]
    for path in book.rglob("*"):
        if path.suffix in {".html", ".ipynb", ".csv", ".yaml", ".json"}:
            text = path.read_text(encoding="utf-8")
            assert not any(str(local_path) in text for local_path in local_paths)


def test_executed_notebook_runs_under_plain_papermill(book, tmp_path):
    options = ["-f", book / "parameters.yaml", "-p", "fractions", "[0.25]"]
    options += ["-p", "contract_as_feature", "false"]
    notebook = book / "notebooks" / "05_stability.ipynb"
    command = [sys.executable, "-m", "papermill", notebook.name, tmp_path / "again.ipynb", *options]
    search_path = os.pathsep.join([sys.executable.rpartition(os.sep)[0], os.environ["PATH"]])
    subprocess.run(command, cwd=notebook.parent, env=os.environ | {"PATH": search_path}, check=True)
    rerun_csv = extract_tables(nbformat.read(tmp_path / "again.ipynb", 4))["stability"]
    assert rerun_csv.splitlines()[0] == (book / "tables/stability.csv").read_text().splitlines()[0]
    assert rerun_csv != (book / "tables/stability.csv").read_text()


def test_wheel_builds_book_outside_checkout(tmp_path):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build_command, cwd=get_source_directory(), check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    chapter = tmp_path / "site/steadylift/_sources/notebooks/01_data.py"
    chapter.write_bytes(chapter.read_bytes().replace(b"Who leaves, and", b"From the wheel, and"))
    command = [sys.executable, "-m", "steadylift", "book", "--only", "1"]
    environment = {"PYTHONPATH": str(tmp_path / "site"), "MPLBACKEND": "Agg"}
    subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)
    assert "From the wheel" in (tmp_path / "_build/html/01_data.html").read_text(encoding="utf-8")
    assert (tmp_path / "_build/html/_images/churn.png").exists()
    assert [path.stem for path in (tmp_path / "_build/notebooks").iterdir()] == ["01_data"]
