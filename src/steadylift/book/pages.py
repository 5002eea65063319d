"""The book's source files, and the student notebooks (handouts) made from them.

The sources are in the wheel when it is installed, or at the root of a checkout.
"""

import ast
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml
lazy import jupytext  # Slow to import, and not needed to check a page's name.
lazy import nbformat
lazy from nbformat import NotebookNode
lazy from nbformat.v4 import new_code_cell

from steadylift.errors import InputError, make_unknown_name_error
lazy from steadylift.book.citations import expand_citations

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
PAGE_LINK_PATTERN = re.compile(r"\[([^\]]+)\]\(\w+\.(?:ipynb|md)(?:#[\w-]+)?\)")
HTML_LINK_PATTERN = re.compile(r'<a\s+href="\w+\.html#[\w-]+">(.*?)</a>', re.DOTALL)
GLOSSARY_LINK_PATTERN = re.compile(r"\{term\}`([^`<]+?)(?: <[^>]+>)?`")
SHOW_CALL_PATTERN = re.compile(r"\bshow\.\w+\(")


@dataclass(frozen=True)
class Page:
    """A page whose source is a `py:percent` notebook."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def needs_telco(self) -> bool:
        """Whether the page needs Telco or true effects, and so cannot run on a user's trial."""
        return "telco" in get_tags(self._get_parameters_cell())

    def read(self) -> NotebookNode:
        return deepcopy(_parse_notebook(self.path.read_text()))

    def list_parameters(self) -> list[str]:
        """Return the names assigned in the cell tagged `parameters`."""
        tree = ast.parse(self._get_parameters_cell().source)
        return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]

    def list_results(self) -> list[str]:
        """Return the functions of `compute` that the page calls with `settings` alone.

        The page declares them as `# %% tags=["parameters"] results=["study", "runs"]`.
        """
        return list(self._get_parameters_cell().metadata.get("results", []))

    def _get_parameters_cell(self) -> NotebookNode:
        cells = _parse_notebook(self.path.read_text()).cells
        return next(cell for cell in cells if "parameters" in get_tags(cell))


@cache
def _parse_notebook(source: str) -> NotebookNode:
    notebook = jupytext.reads(source, fmt="py:percent")
    notebook.metadata = {"kernelspec": KERNEL}
    return notebook


def get_tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def is_display_cell(cell: NotebookNode) -> bool:
    """Return whether a cell only presents results, so that its code is hidden from the reader."""
    if "layout" in get_tags(cell):
        return True
    return cell.cell_type == "code" and SHOW_CALL_PATTERN.search(cell.source) is not None


def _is_solution(cell: NotebookNode) -> bool:
    return "solution" in get_tags(cell)


def get_source_directory() -> Path:
    package_directory = Path(__file__).parents[1]
    bundled_sources = package_directory / "_sources"
    return bundled_sources if bundled_sources.is_dir() else package_directory.parents[1]


def list_source_files() -> list[Path]:
    patterns = ["_*.yml", "book/**/*", "notebooks/*.py"]
    paths = [*get_source_directory().glob(pattern) for pattern in patterns]
    return sorted(path for path in paths if path.is_file() and path.suffix != ".pyc")


def list_notebook_pages() -> list[Page]:
    """Return the pages that are notebooks, in the order of the table of contents."""
    source_directory = get_source_directory()
    toc = yaml.safe_load((source_directory / "_toc.yml").read_bytes())
    entries = [toc["root"]]
    for part in toc["parts"]:
        entries += [chapter["file"] for chapter in part["chapters"]]
    paths = [source_directory / f"{entry}.py" for entry in entries]
    return [Page(path) for path in paths if path.exists()]


def find_page(name: str) -> Page:
    """Return a page by its full name (`04_selection`), its number (`4`) or its word."""
    pages = {page.name: page for page in list_notebook_pages()}
    query = Path(name).stem.lower().zfill(2)
    for page_name, page in pages.items():
        if query == page_name or query in page_name.split("_", 1):
            return page
    raise make_unknown_name_error("chapter", name, pages)


def make_handout(page: Page, parameters: Mapping[str, Any], solutions: bool) -> NotebookNode:
    """Return a standalone notebook, in which links to other pages are plain text."""
    notebook = page.read()
    cells: list[NotebookNode] = []
    for is_solution, group in groupby(notebook.cells, _is_solution):
        if is_solution and not solutions:
            cells.append(new_code_cell("# Your answer"))
        else:
            cells.extend(group)
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
        cell.source = PAGE_LINK_PATTERN.sub(r"\1", cell.source)
        cell.source = HTML_LINK_PATTERN.sub(r"\1", cell.source)
        cell.source = GLOSSARY_LINK_PATTERN.sub(r"*\1*", cell.source)
        cell.source = expand_citations(cell.source, get_source_directory() / "book/references.bib")
        if is_display_cell(cell):
            cell.metadata["jupyter"] = {"source_hidden": True}
        if "parameters" in get_tags(cell):
            cell.metadata.pop("results", None)
            assignments = [f"{name} = {parameters[name]!r}" for name in page.list_parameters()]
            cell.source = "\n".join(assignments)
    notebook.cells = cells
    return notebook


def make_handouts(parameters: Mapping[str, Any], solutions: bool) -> dict[str, NotebookNode]:
    """Return a handout for each page that has exercises, by name."""
    return {
        page.name: make_handout(page, parameters, solutions)
        for page in list_notebook_pages()
        if any(map(_is_solution, page.read().cells))
        and not (parameters["data"] and page.needs_telco)
    }


def write_notebooks(
    output_directory: Path, notebooks: Mapping[str, NotebookNode]
) -> dict[Path, bool]:
    """Write notebooks without overwriting any file, and return whether each path was written."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write notebooks in {output_directory}: {error.strerror}."
        ) from error
    is_written = {}
    for name, notebook in notebooks.items():
        path = output_directory / f"{name}.ipynb"
        is_written[path] = _write_if_absent(path, nbformat.writes(notebook))
    return is_written


def _write_if_absent(path: Path, text: str) -> bool:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
