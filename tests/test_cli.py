"""Argument handling of the `book` and `parameters` commands."""

import pytest

from steadylift.cli import main
from steadylift.settings import PARAMETERS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "valeu", "240"], "Did you mean 'value'?"),
        (["-p", "cost", "-1"], "cost must be a number from 0 to"),
        (["-f", "absent.yaml"], "Cannot read absent.yaml"),
        (["--only", "03_modles"], "Did you mean '03_models'?"),
    ],
)
def test_book_exits_2_without_output_on_invalid_arguments(tmp_path, capsys, arguments, message):
    assert main(["book", *arguments, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_parameters_lists_every_name(capsys):
    assert main(["parameters"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if not line.startswith(" ")] == list(PARAMETERS)
