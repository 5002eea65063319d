"""The book as a PDF. pandoc converts the rendered HTML pages to Typst, which typesets them.

`pdf_filter.lua` maps the book's elements to the functions that `pdf_template.typ` defines.
"""

import json
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

lazy import matplotlib
lazy import pypandoc
lazy import typst
lazy from bs4 import BeautifulSoup, Tag

from steadylift.errors import BuildError, InputError
from steadylift.settings import PARAMETERS, Settings, format_parameter

PDF_NAME = "book.pdf"
REFERENCE_PAGES = ("glossary", "bibliography")
OMITTED_ELEMENTS = (
    "style, script, hr, a.headerlink, p:has(> a.download), .toctree-wrapper, .citation > .label, "
    "details.solution, details.setup"
)


def check_pdf_libraries() -> None:
    if not (find_spec("pypandoc") and find_spec("typst")):
        raise InputError(
            "--pdf needs pandoc and Typst, which are in the pdf extra. In a checkout, run "
            '`make pdf` or `pip install ".[pdf]"`. Otherwise, `pip install pypandoc-binary typst`.'
        )


def write_pdf(book_directory: Path, page_names: Sequence[str], settings: Settings) -> None:
    """Typeset pages of `book_directory`, which must hold their HTML and their vector figures."""
    articles = [
        _read_article(book_directory / "html" / f"{name}.html")
        for name in [*page_names, *REFERENCE_PAGES]
    ]
    labels = {str(tag["id"]) for article in articles for tag in article.select("[id]")}
    for article in articles:
        _remove_links_without_target(article, labels)
    with ThreadPoolExecutor() as pool:  # Each page has a pandoc process of its own.
        body = "\n".join(pool.map(_convert_to_typst, articles))
    source_path = book_directory / "book.typ"
    template = (files("steadylift.book") / "pdf_template.typ").read_text(encoding="utf-8")
    source_path.write_text(template + body, encoding="utf-8")
    inputs = {"version": version("steadylift"), "parameters": json.dumps(_list_changes(settings))}
    fallback_fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    try:
        typst.compile(
            source_path, book_directory / PDF_NAME, font_paths=[fallback_fonts], sys_inputs=inputs
        )
    except typst.TypstError as error:
        raise BuildError(f"Typst could not typeset the book: {error.diagnostic}") from error
    source_path.unlink()


def _convert_to_typst(article: Tag) -> str:
    filter_path = files("steadylift.book") / "pdf_filter.lua"
    return pypandoc.convert_text(
        article.decode_contents(),
        to="typst-smart",
        format="html-auto_identifiers",
        extra_args=["--wrap=none", "--fail-if-warnings", f"--lua-filter={filter_path}"],
        verify_format=False,  # That would start pandoc twice more.
    )


def _list_changes(settings: Settings) -> list[str]:
    """Return the parameters that differ from their defaults. A path keeps only its file's name."""
    values = {name: getattr(settings, name) for name in PARAMETERS if name != "workers"}
    values["data"] = Path(settings.data).name
    return [
        f"{name} = {format_parameter(value)}"
        for name, value in values.items()
        if value != PARAMETERS[name].default
    ]


def _read_article(path: Path) -> Tag:
    """Return a page's content, with IDs that are unique in the book and links that use them."""
    html = path.read_text(encoding="utf-8")
    # The navigation is most of the page, and is slow to parse.
    article = BeautifulSoup(html[html.index("<article") : html.index("</article>")], "html.parser")
    for tag in article.select(OMITTED_ELEMENTS):
        tag.decompose()
    for widget in article.select(".widget"):
        _replace_widget_by_table(widget, article)
    for formula in article.select(".math"):
        is_display = formula.name == "div"
        script = article.new_tag(
            "script", type="math/tex" + ("; mode=display" if is_display else "")
        )
        script.string = formula.get_text().strip()[2:-2]  # Without \( \) or \[ \].
        formula.replace_with(script)
        if is_display:
            script.wrap(article.new_tag("p"))
    for image in article.select("figure img"):
        image["src"] = f"figures/{Path(str(image['src'])).stem}.pdf"
        image.find_parents("a")[0].unwrap()
    for dropdown in article.select("details"):
        dropdown.select("summary")[0].decompose()
        dropdown.name = "div"
    _qualify_ids(article, path.stem)
    return article


def _replace_widget_by_table(widget: Tag, article: BeautifulSoup) -> None:
    """Replace an interactive chart by a table of the frame that it shows first."""
    (frame,) = widget.select(".frame:not([hidden])")
    table = article.new_tag("table")
    caption = f"{frame.select('p')[0].get_text()} {widget.select('.legend')[0].get_text()}"
    table.append(article.new_tag("caption", string=caption))
    for bar in frame.select(".bar"):
        row = article.new_tag("tr")
        for cell in bar.select("span"):
            row.append(article.new_tag("td", string=cell.get_text()))
        table.append(row)
    widget.replace_with(table)


def _qualify_ids(article: BeautifulSoup, page_name: str) -> None:
    """Replace each ID by an empty anchor, which is named after the page too."""
    for tag in article.select("[id]"):
        anchor = article.new_tag("span", id=f"{page_name}:{tag.attrs.pop('id')}")
        # Inside the heading, caption or paragraph, the anchor stays on its element's page.
        (tag.select_one("h1, h2, h3, caption, p") or tag).insert(0, anchor)
    article.select("h1")[0].insert(0, article.new_tag("span", id=f"{page_name}:"))
    for link in article.select("a[href]:not([href*='://'])"):
        file_name, _, anchor_name = unquote(str(link["href"])).partition("#")
        link["href"] = f"#{file_name.removesuffix('.html') or page_name}:{anchor_name}"


def _remove_links_without_target(article: Tag, labels: Collection[str]) -> None:
    for link in article.select("a[href^='#']"):
        if str(link["href"]).removeprefix("#") not in labels:
            link.unwrap()
