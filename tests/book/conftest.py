import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def book(tmp_path_factory):
    """The output directory of a full build, with parameters that differ from the papers'."""
    directory = tmp_path_factory.mktemp("book")
    output_directory = directory / "my {book}"
    parameters = "n_seeds: 3\nmc_runs: 40\nn_trees: 2\ncost: 99\nseed: 5\n"
    (directory / "params.yaml").write_text(parameters)
    options = ["-f", "params.yaml", "-p", "value", "240", "-p", "cost", "10", "--out", "my {book}"]
    command = [sys.executable, "-m", "steadylift", "book", "--pdf", *options]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.strip() == str((output_directory / "html/index.html").resolve())
    return output_directory
