"""The assignments, from source to release to autograding, with nbgrader itself."""

import os
import re
import subprocess
import sys
import sysconfig
from itertools import pairwise

import nbformat
import pytest
from nbgrader.api import Gradebook

from steadylift.book.assignments import derive_student_seed, make_assignments
from steadylift.book.pages import list_notebook_pages
from steadylift.cli import main
from steadylift.settings import Settings

ASSIGNMENTS = make_assignments(Settings().as_dict())
GRADED_NAME = "05_stability"
# Each replaces a function by one that is wrong in a way that should earn nothing.
REVERSE_SIGN = """
def {name}(*arguments, correct={name}):
    result = np.asarray(correct(*arguments))
    return ~result if result.dtype == bool else -result
"""
REPEAT_FIRST_ANSWER = """
def {name}(*arguments, correct={name}, answers=[]):
    answers.append(correct(*arguments))
    return answers[0]
"""


def list_cells(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def make_wrong(source, template):
    return source + "\n" + template.format(name=re.match(r"def (\w+)", source)[1])


def test_primer_and_each_chapter_have_two_tasks_and_a_question():
    chapters = {page.name for page in list_notebook_pages() if page.name[0].isdigit()}
    assert set(ASSIGNMENTS) == {"primer", *chapters}
    for notebook in ASSIGNMENTS.values():
        counts = [len(list_cells(notebook, tag)) for tag in ("answer", "test", "written")]
        assert counts == [2, 2, 1]
        assert not any("steadylift.book" in cell.source for cell in notebook.cells)


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_solutions_pass_and_wrong_answers_fail(name):
    notebook = make_assignments(Settings(seed=derive_student_seed("Ada", 0)).as_dict())[name]
    variables = {}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
    tasks = zip(list_cells(notebook, "answer"), list_cells(notebook, "test"), strict=True)
    for answer, test in tasks:
        for template in (REVERSE_SIGN, REPEAT_FIRST_ANSWER):
            exec(make_wrong(answer.source, template), variables)
            with pytest.raises(AssertionError):
                exec(test.source, variables)


def test_students_get_distant_seeds():
    seeds = sorted(derive_student_seed(f"student {number}", 0) for number in range(100))
    assert min(later - earlier for earlier, later in pairwise(seeds)) > 2_000
    assert derive_student_seed(" Zoë  Li", 0) == derive_student_seed("zoe\u0308 li", 0)


def test_nbgrader_marks_each_kind_of_submission(tmp_path, monkeypatch):
    # nbgrader runs the command `alembic`, which is beside the interpreter.
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)

    def run_nbgrader(*arguments):
        command = [sys.executable, "-m", "nbgrader", *arguments]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr

    assert main(["notebooks", str(tmp_path / "source/course"), "--nbgrader", "--student=Ada"]) == 0
    (tmp_path / "nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'uplift'\n")
    run_nbgrader("generate_assignment", "course")
    for name in ASSIGNMENTS:
        released = (tmp_path / f"release/course/{name}.ipynb").read_text(encoding="utf-8")
        assert released.count("YOUR CODE HERE") == 2
        assert not re.search("hidden_rng|Marking guide", released)

    first, second = (cell.source for cell in list_cells(ASSIGNMENTS[GRADED_NAME], "answer"))
    answers_by_student = {
        "correct": [first, second],
        "empty": [],
        "hard-coded": ["compute_jaccard = lambda *_: 1 / 3", "compute_kappa = lambda *_: 0.5"],
        "reversed": [make_wrong(first, REVERSE_SIGN), second],
    }
    for student, answers in answers_by_student.items():
        notebook = nbformat.read(tmp_path / f"release/course/{GRADED_NAME}.ipynb", 4)
        for cell, answer in zip(list_cells(notebook, "answer"), answers, strict=False):
            cell.source = answer
        directory = tmp_path / "submitted" / student / "course"
        directory.mkdir(parents=True)
        nbformat.write(notebook, directory / f"{GRADED_NAME}.ipynb")
    run_nbgrader("autograde", "course", "--notebook", GRADED_NAME)

    with Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}", "uplift") as gradebook:
        scores = {
            student: [
                gradebook.find_grade(task, GRADED_NAME, "course", student).score
                for task in ("test-1", "test-2")
            ]
            for student in answers_by_student
        }
    assert scores == {"correct": [2, 2], "empty": [0, 0], "hard-coded": [0, 0], "reversed": [0, 2]}
