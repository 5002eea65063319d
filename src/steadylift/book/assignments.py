"""Graded assignments: the sources in `assignments/`, written as nbgrader source notebooks."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

lazy from nbformat import NotebookNode

from steadylift.book.pages import Page, get_source_directory, get_tags, make_handout
from steadylift.errors import InputError
from steadylift.settings import MAX_SEED

SCHEMA_VERSION = 3
# nbgrader's metadata for a cell with each tag.
CELL_ROLES: dict[str, dict[str, Any]] = {
    "answer": {"solution": True, "grade": False, "locked": False},
    "test": {"solution": False, "grade": True, "locked": True, "points": 2},
    "written": {"solution": True, "grade": True, "locked": False, "points": 3},
}


def make_assignments(parameters: Mapping[str, Any]) -> dict[str, NotebookNode]:
    """Return each assignment by name. Only its `parameters` cell depends on the parameters."""
    if parameters["data"] or parameters["learners"]:
        raise InputError("Assignments use simulated data, so omit data and learners.")
    notebooks = {}
    for path in sorted((get_source_directory() / "assignments").glob("*.py")):
        notebook = make_handout(Page(path), parameters, solutions=True)
        role_counts: Counter[str] = Counter()
        for cell in notebook.cells:
            for role in CELL_ROLES.keys() & get_tags(cell):
                role_counts[role] += 1
                cell.metadata["nbgrader"] = CELL_ROLES[role] | {
                    "grade_id": f"{role}-{role_counts[role]}",
                    "schema_version": SCHEMA_VERSION,
                    "task": False,
                }
        notebooks[path.stem] = notebook
    return notebooks


def derive_student_seed(student: str, seed: int) -> int:
    """Hash a name and a seed. Runs use consecutive seeds, so students' seeds must be far apart."""
    name = unicodedata.normalize("NFC", " ".join(student.split()).casefold())
    if not name:
        raise InputError("--student must be a name, and not blank.")
    digest = hashlib.sha256(f"{seed} {name}".encode()).digest()
    return int.from_bytes(digest) % MAX_SEED
