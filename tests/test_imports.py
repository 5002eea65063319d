"""What notebooks and commands import. The layers are checked by import-linter."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest

import steadylift
from steadylift.book.pages import list_notebook_pages

PACKAGE_DIRECTORY = Path(steadylift.__file__).parent
API_PAGE = Path(__file__).parents[1] / "book" / "api.md"


def list_imports(source):
    """Return the dotted name of everything that `source` imports from the package."""
    return [
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("steadylift")
        for alias in node.names
    ]


def test_notebooks_import_only_from_subpackages_and_not_from_their_modules():
    names = [
        name for page in list_notebook_pages() for name in list_imports(page.path.read_bytes())
    ]
    assert len(names) > 50
    for name in names:
        assert name.count(".") <= 2 or name.startswith("steadylift.book.figures")


def test_api_page_documents_every_name_that_a_chapter_imports_in_visible_code():
    documented_names = set(API_PAGE.read_text().replace("(", " ").split())
    imported_names = set()
    for page in list_notebook_pages():
        for cell in jupytext.read(page.path).cells:
            if cell.cell_type == "code" and "setup" not in cell.metadata.get("tags", []):
                imported_names.update(list_imports(cell.source))
    assert len(imported_names) > 20
    assert imported_names - documented_names == set()


@pytest.mark.parametrize(
    "path", sorted(PACKAGE_DIRECTORY.rglob("__init__.py")), ids=lambda path: path.parent.name
)
def test_every_lazily_exported_name_exists(path):
    for dotted_name in list_imports(path.read_bytes()):
        module_name, _, name = dotted_name.rpartition(".")
        assert hasattr(importlib.import_module(module_name), name)


def test_score_and_review_do_not_import_the_fitting_libraries():
    script = (
        "import sys; from steadylift.campaign.commands import review, score; "
        "print('sklearn' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert process.stdout.strip() == b"False"
