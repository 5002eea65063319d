import re

import nbformat

from steadylift.book.pages import Page, make_handout
from steadylift.cli import main


def read_source(path):
    return "\n".join(cell.source for cell in nbformat.read(path, 4).cells)


def test_handouts_have_exercises_without_solutions_or_myst(tmp_path):
    assert main(["notebooks", str(tmp_path / "class"), "-p", "seed", "7"]) == 0
    assert main(["notebooks", str(tmp_path / "answers"), "--solutions"]) == 0
    notebooks = list((tmp_path / "class").iterdir())
    assert {"primer", "01_data", "08_findings"} <= {path.stem for path in notebooks}
    for path in notebooks:
        nbformat.validate(nbformat.read(path, 4))
        text = read_source(path)
        answers = read_source(tmp_path / "answers" / path.name)
        assert text.count("**Exercise") == text.count("# Your answer") in {2, 3}
        assert "# Your answer" not in answers
        assert "{term}" not in text
        assert len(answers) > len(text)
        assert "\nseed = 7\n" in text
        assert not re.search(r":::|```\{|\{(ref|numref|doc|term|glue)\}|\.ipynb\)|\.md\)", text)


def test_handouts_never_overwrite_existing_files(tmp_path, capsys):
    (tmp_path / "01_data.ipynb").write_text("my work")
    assert main(["notebooks", str(tmp_path)]) == 0
    assert (tmp_path / "01_data.ipynb").read_text() == "my work"
    assert capsys.readouterr().out.count("Kept") == 1


def test_handout_omits_declared_results(tmp_path):
    path = tmp_path / "page.py"
    path.write_text('# %% tags=["parameters"] results=["study", "runs"]\nseed = 0\n')
    page = Page(path)
    (cell,) = make_handout(page, {"seed": 7}, solutions=False).cells
    assert cell.source == "seed = 7"
    assert cell.metadata == {"tags": ["parameters"]}
    assert page.list_results() == ["study", "runs"]
