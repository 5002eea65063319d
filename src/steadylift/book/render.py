"""Rendering of executed notebooks to HTML. Only this module depends on Jupyter Book 1.

The outputs of `show` become Markdown paragraphs, and captioned tables and figures.
"""

import os
import re
import shutil
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from html import escape
from importlib.metadata import distribution
from itertools import groupby, pairwise
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, NamedTuple

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook

from steadylift.book.latex import MARKDOWN_PARSER, format_latex_table
from steadylift.book.pages import (
    Page,
    get_source_directory,
    get_tags,
    is_display_cell,
    list_source_files,
)
from steadylift.cache import compute_cache_key, is_cached, load_or_compute
from steadylift.errors import BuildError

MATHJAX_PATH = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
# The process imports its libraries while the pages execute, then reads from stdin the names of the
# files to write as HTML. Garbage collection over its many small objects would take a third of its
# time, and rfc3987_syntax is skipped as in `cli`.
JUPYTER_BOOK_SCRIPT = """
import gc, os, sys
gc.disable()
sys.modules["rfc3987_syntax"] = None
import myst_nb.sphinx_ext, sphinx.builders.html, sphinx_book_theme, sphinxcontrib.bibtex
from jupyter_book.sphinx import build_sphinx

status = build_sphinx(
    os.getcwd(),
    os.path.abspath("_build/html"),
    filenames=input().split(),
    noconfig=True,
    path_config="_config.yml",
    confoverrides={"external_toc_path": "_toc.yml", "latex_individualpages": False},
    warningiserror=True,
    keep_going=True,
    quiet=True,
)
sys.stderr.flush()
os._exit(bool(status))  # Freeing the document trees would take longer than writing a page.
"""
LINKED_PAGES = ("glossary", "bibliography")  # The other pages link to their entries.

DROPDOWN_TITLES = {"setup": "Parameters and imports", "solution": "Solution"}


class _RenderedPage(NamedTuple):
    html: bytes
    search_passages: bytes  # The JSON that the `search` extension wrote.


def _stage_markdown_pages(staging_directory: Path) -> None:
    """Copy every source but the notebooks. The tree is flat, so `index.html` is at its root."""
    source_directory = get_source_directory()
    ignored_files = shutil.ignore_patterns("*.py", "*.ipynb", "__pycache__", ".*")
    shutil.copytree(
        source_directory / "book",
        staging_directory,
        ignore=ignored_files,
        copy_function=shutil.copyfile,
    )
    shutil.copyfile(source_directory / "_config.yml", staging_directory / "_config.yml")
    toc = (source_directory / "_toc.yml").read_bytes()
    (staging_directory / "_toc.yml").write_bytes(re.sub(rb" (book|notebooks)/", b" ", toc))


@contextmanager
def start_renderer(staging_directory: Path) -> Iterator[Callable[[Mapping[str, str]], Path]]:
    """Start Jupyter Book, and yield the function to call once the notebooks are staged."""
    _stage_markdown_pages(staging_directory)
    command = [sys.executable, "-X", "utf8", "-c", JUPYTER_BOOK_SCRIPT]
    with Popen(
        command, cwd=staging_directory, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, encoding="utf-8"
    ) as process:
        try:
            yield partial(_render_html, process, staging_directory)
        finally:
            process.kill()


def _render_html(
    process: Popen[str], staging_directory: Path, notebook_keys: Mapping[str, str]
) -> Path:
    """Render the staged pages, with warnings as errors, and return the HTML directory.

    `notebook_keys` has the cache key of each executed page. A page whose HTML is cached is reduced
    to its headings before rendering, which are all that the other pages need of it.
    """
    markdown_paths = {path.stem: path for path in staging_directory.glob("*.md")}
    paths = markdown_paths | {path.stem: path for path in staging_directory.glob("*.ipynb")}
    sources_key = compute_cache_key(list_source_files())
    keys = {name: compute_cache_key(sources_key, name, notebook_keys.get(name)) for name in paths}

    cached_names = [name for name in notebook_keys if name in paths and is_cached(keys[name])]
    # Markdown pages link to each other's sections, so either all or none come from the cache.
    if all(is_cached(keys[name]) for name in markdown_paths):
        cached_names.extend(markdown_paths)
    pages = {name: _RenderedPage(*load_or_compute(keys[name], tuple)) for name in cached_names}
    for name in cached_names:
        if name not in LINKED_PAGES:
            _reduce_to_headings(paths[name])

    uncached_names = paths.keys() - cached_names
    # With no file names, Sphinx would write every page.
    file_names = [paths[name].name for name in uncached_names or [min(paths)]]
    _run_jupyter_book(process, staging_directory, file_names)
    html_directory = staging_directory / "_build" / "html"
    for name in uncached_names:
        pages[name] = _RenderedPage(
            html=(html_directory / f"{name}.html").read_bytes(),
            search_passages=(staging_directory / f"{name}.json").read_bytes(),
        )
        if name in notebook_keys or name in markdown_paths:  # A placeholder is not cached.
            load_or_compute(keys[name], partial(tuple, pages[name]))
    _write_pages(pages, html_directory)
    _copy_assets(staging_directory, html_directory)
    return html_directory


def _get_title(notebook: NotebookNode) -> str:
    return notebook.cells[0].source.splitlines()[0]


def _reduce_to_headings(path: Path) -> None:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = nbformat.reads(text, 4).cells
        markdown = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        nbformat.write(new_notebook(cells=[new_markdown_cell(_extract_headings(markdown))]), path)
    else:
        path.write_text(_extract_headings(text), encoding="utf-8")


def _extract_headings(markdown: str) -> str:
    return "\n\n".join(
        f"{token.markup} {content.content}"
        for token, content in pairwise(MARKDOWN_PARSER.parse(markdown))
        if token.type == "heading_open" and token.markup.startswith("#")
    )


def _run_jupyter_book(process: Popen[str], staging_directory: Path, file_names: list[str]) -> None:
    _, stderr = process.communicate(" ".join(file_names) + "\n")
    if process.returncode:
        message = stderr.partition("Traceback")[0].strip() or stderr
        message = re.sub("\x1b.*?m", "", message)  # ANSI colour codes.
        message = message.replace(f"{staging_directory}{os.sep}", "")
        raise BuildError(f"Jupyter Book could not render the pages:\n{message}")


def _write_pages(pages: Mapping[str, _RenderedPage], html_directory: Path) -> None:
    """Write each page's HTML, and the search index of all pages."""
    for name, page in pages.items():
        (html_directory / f"{name}.html").write_bytes(page.html)
    passages = b",".join(pages[name].search_passages for name in sorted(pages))
    (html_directory / "searchindex.js").write_bytes(b"searchPassages([%b].flat());" % passages)


def _copy_assets(staging_directory: Path, html_directory: Path) -> None:
    image_directory = html_directory / "_images"
    image_directory.mkdir(exist_ok=True)
    for image_path in staging_directory.glob("*.png"):
        shutil.copyfile(image_path, image_directory / image_path.name)
    # Copied after rendering, or Sphinx would load it on every page, with or without formulas.
    mathjax_path = distribution("sphinx-mathjax-offline").locate_file(MATHJAX_PATH)
    shutil.copyfile(str(mathjax_path), html_directory / "_static" / "tex-svg-full.js")


def extract_tables(notebook: NotebookNode) -> dict[str, str]:
    """Return the CSV text of every table that a notebook showed or saved, by name."""
    tables = {}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            metadata = _get_metadata(output)
            if "csv" in metadata:
                tables[metadata["name"]] = metadata["csv"]
    return tables


def extract_publication_files(notebook: NotebookNode) -> dict[str, bytes]:
    """Return each displayed table as LaTeX, and move each vector figure out of the notebook."""
    files = {}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            metadata = _get_metadata(output)
            if metadata.get("kind") == "figure":
                encoded_figure = output.data.pop("application/pdf")
                files[f"figures/{metadata['name']}.pdf"] = b64decode(encoded_figure)
            elif metadata.get("kind") == "table":
                latex = format_latex_table(metadata["name"], metadata["caption"], metadata["body"])
                files[f"tables/{metadata['name']}.tex"] = latex.encode()
    return files


def add_pdf_link(notebook: NotebookNode) -> None:
    """Link to the PDF under the title of a formatted page."""
    title_cell = notebook.cells[0]
    title_cell.source += '\n\n<p><a class="download" href="book.pdf">Read it as a PDF</a></p>'


def format_notebook(
    notebook: NotebookNode, staging_directory: Path, file_name: str, handout: NotebookNode
) -> NotebookNode:
    """Return the notebook that Jupyter Book renders, and write its images to the directory."""
    # The injected cell holds the values that were used, so the cell of defaults is dropped.
    source_cells = [cell for cell in deepcopy(notebook.cells) if "parameters" not in get_tags(cell)]
    source_cells.sort(key=lambda cell: _get_dropdown_tag(cell) == "setup")  # Setup goes last.
    cells = []
    for tag, group in groupby(source_cells, _get_dropdown_tag):
        if tag is None:
            for cell in group:
                cells += _format_cell(cell, staging_directory)
            continue
        if tag == "setup":
            cells.append(new_markdown_cell(f"<hr>\n\n{_format_download_link(handout, file_name)}"))
        body = "\n\n".join(_format_cell_as_markdown(cell, staging_directory) for cell in group)
        cells.append(new_markdown_cell(_format_dropdown(DROPDOWN_TITLES[tag], body, tag)))
    return new_notebook(cells=cells, metadata=notebook.metadata)


def _format_download_link(handout: NotebookNode, file_name: str) -> str:
    # A data URL, because a browser would open a link to a local file instead of saving it.
    content = b64encode(nbformat.writes(handout).encode()).decode()
    return (
        f'<p><a class="download" download="{file_name}" href="data:application/x-ipynb+json;'
        f'base64,{content}">Download this page as a notebook</a></p>'
    )


def make_placeholder(page: Page, has_user_trial: bool) -> NotebookNode:
    """Return a stub for a page that was not built, which keeps links and numbering valid."""
    title = _get_title(page.read())
    note = (
        "This page needs Telco or true effects, so it is left out of a book on your own trial."
        if has_user_trial and page.needs_telco
        else "This page was not built with this book's parameters, because the build was limited "
        "with `--only`. Run `steadylift book` without `--only` for every page."
    )
    return new_notebook(cells=[new_markdown_cell(f"{title}\n\n{note}")])


def _get_dropdown_tag(cell: NotebookNode) -> str | None:
    if "injected-parameters" in get_tags(cell):
        return "setup"
    return next((tag for tag in get_tags(cell) if tag in DROPDOWN_TITLES), None)


def _get_metadata(output: NotebookNode) -> dict[str, Any]:
    return output.get("metadata", {}).get("steadylift", {})


def _format_cell(cell: NotebookNode, staging_directory: Path) -> list[NotebookNode]:
    """Replace a layout cell by its outputs, and a cell tagged `box` by an admonition."""
    if "box" in get_tags(cell):
        title, _, body = cell.source.partition("\n")
        return [
            new_markdown_cell(f":::{{admonition}} {title.strip('*')}\n:class: tip\n{body}\n:::")
        ]
    if not is_display_cell(cell):
        return [cell]
    rendered_outputs = [
        _format_output(output, staging_directory)
        for output in cell.outputs
        if _get_metadata(output)
    ]
    cell.outputs = [output for output in cell.outputs if not _get_metadata(output)]
    markdown_cell = new_markdown_cell("\n\n".join(rendered_outputs))
    return [cell, markdown_cell] if cell.outputs else [markdown_cell]


def _format_cell_as_markdown(cell: NotebookNode, staging_directory: Path) -> str:
    if cell.cell_type == "markdown":
        return cell.source
    blocks = [] if is_display_cell(cell) else [f"```python\n{cell.source.strip()}\n```"]
    blocks += [_format_output(output, staging_directory) for output in cell.outputs]
    return "\n\n".join(blocks)


def _format_output(output: NotebookNode, staging_directory: Path) -> str:
    """Return a cell output as MyST Markdown. A figure is written to `staging_directory`."""
    metadata = _get_metadata(output)
    match metadata.get("kind"):
        case None:
            text = output.get("text") or output.data["text/plain"]
            # On one line, because a line of a user's text could close the enclosing directive.
            return "<pre>{}</pre>".format(escape(text.rstrip()).replace("\n", "&#10;"))
        case "widget":
            return "```{{raw}} html\n{}\n```".format(output.data["text/html"])
        case "text":
            return output.data["text/markdown"]
        case "table":
            return _format_table(metadata)
        case "figure":
            (staging_directory / f"{metadata['name']}.png").write_bytes(
                b64decode(output.data["image/png"])
            )
            return (
                "```{{figure}} {name}.png\n:name: figure-{name}\n:width: 100%\n"
                ":alt: >-\n:  {alt}\n\n{title}\n\n{caption}\n```"
            ).format(**metadata)
    return ""


def _format_table(metadata: Mapping[str, Any]) -> str:
    """Return a table as HTML, because Sphinx would spend a third of its time on Markdown cells."""
    anchor = metadata["name"].replace("_", "-")
    caption = MARKDOWN_PARSER.renderInline(metadata["caption"].replace("'", "’"))
    opening_tags = f'<table class="table" id="table-{anchor}"><caption>{caption}</caption>'
    html = MARKDOWN_PARSER.render(metadata["body"])
    html = html.replace("<table>", opening_tags).replace("\n", "")
    table = f'<div class="pst-scrollable-table-container">{html}</div>'
    return _format_dropdown(metadata["fold"], table, "results") if metadata["fold"] else table


def _format_dropdown(title: str, body: str, css_class: str) -> str:
    return f":::::{{dropdown}} {title}\n:class-container: {css_class}\n\n{body}\n:::::"
