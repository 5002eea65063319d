"""A Sphinx extension that lists the book's passages, for `_static/searchtools.js` to search.

Sphinx's own index drops numbers, and shows no excerpt under `file://`.
"""

import json
import re
import textwrap
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from typing import Any, TypedDict

from docutils import nodes

PASSAGE_NODES = nodes.title, nodes.caption, nodes.row, nodes.paragraph, nodes.literal_block
MAX_CONTEXT_LENGTH = 70


class Passage(TypedDict):
    """An entry of the search index. `searchtools.js` reads these keys."""

    anchor: str
    within: str  # The heading or caption above the passage.
    text: str
    heading: bool


def setup(app: Any) -> None:
    app.connect("builder-inited", _skip_previous_index)
    app.connect("doctree-resolved", _write_passages)


def _skip_previous_index(app: Any) -> None:
    """Stop Sphinx from warning that its own index lacks the pages that `render` has cached."""
    app.builder.load_indexer = lambda page_names: None


def _write_passages(app: Any, tree: nodes.document, page: str) -> None:
    """Write a page's passages beside its staged source, where `render` collects them."""
    app.builder.indexer = None
    title = app.env.titles[page].astext()
    passages = [{"page": page, "title": title, **passage} for passage in _iterate_passages(tree)]
    Path(app.srcdir, f"{page}.json").write_text(json.dumps(passages, separators=(",", ":")))


def _iterate_passages(
    node: nodes.Element, anchor: str = "", context: str = ""
) -> Iterator[Passage]:
    """Yield the passages under `node`. `context` is the nearest heading or caption above it."""
    if isinstance(node, nodes.section | nodes.table | nodes.figure):
        anchor = _get_anchor(node, default=anchor)
        heading = node.next_node(_is_heading)
        if heading:
            context = heading.astext()
    for child in node.children:
        if isinstance(child, nodes.term):  # A glossary term, whose definition follows.
            anchor = _get_anchor(child, default=anchor)
            context = child.astext()
            yield Passage(anchor=anchor, within="", text=node.astext(), heading=True)
        elif isinstance(child, PASSAGE_NODES) or child.tagname == "desc_signature":
            cells = child.children if isinstance(child, nodes.row) else [child]
            yield Passage(
                anchor=_get_anchor(child, default=anchor),
                within="" if _is_heading(child) else _shorten_context(context),
                text=" · ".join(_extract_text(cell) for cell in cells),
                heading=_is_heading(child) or isinstance(node, nodes.legend),
            )
        elif isinstance(child, nodes.raw):
            yield from _iterate_table_passages(child.astext())
        elif isinstance(child, nodes.Element):
            yield from _iterate_passages(child, anchor, context)


def _iterate_table_passages(html: str) -> Iterator[Passage]:
    """Yield the caption and rows of a table that `render` wrote as raw HTML."""
    table = re.search('<table class="table" id="(.*?)"><caption>(.*?)</caption>', html)
    if table is None:
        return
    anchor = table[1]
    caption = _strip_tags(table[2])
    yield Passage(anchor=anchor, within="", text=caption, heading=True)
    context = _shorten_context(caption)
    for row in re.findall("<tr>(.*?)</tr>", html):
        yield Passage(anchor=anchor, within=context, text=_strip_tags(row), heading=False)


def _is_heading(node: nodes.Node) -> bool:
    return isinstance(node, nodes.title | nodes.caption)


def _get_anchor(node: nodes.Element, default: str) -> str:
    return node["ids"][0] if node["ids"] else default


def _shorten_context(heading: str) -> str:
    return textwrap.shorten(heading, MAX_CONTEXT_LENGTH, placeholder=" …")


def _extract_text(node: nodes.Element) -> str:
    """Return the text under `node`, without raw HTML."""
    return " ".join(
        "" if isinstance(text.parent, nodes.raw) else text.astext()
        for text in node.findall(nodes.Text)
    )


def _strip_tags(html: str) -> str:
    separated_cells = re.sub("</t[dh]>(?=<t)", " · ", html).replace("<br>", " ")
    return unescape(re.sub("<.*?>", "", separated_cells))
