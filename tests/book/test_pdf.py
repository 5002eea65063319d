"""`book --pdf`: the PDF, the vector figures and the LaTeX tables."""

import json
import re
import shutil
import subprocess
from html import escape

import pandas as pd
import pytest
from pypdf import PdfReader

from steadylift import Settings
from steadylift.book import pdf
from steadylift.book.latex import format_latex_table
from steadylift.book.show import format_markdown_table
from steadylift.cli import main

LABELS = [
    '#read("secret") $x$ <a> @b *c* _d_ `e`',
    r"\input{secret} 50% & ~^ \(y\)",
    "] // f /* g",
    "= Zoë Привет",
    "1. h",
    "- i",
    "(j); k",
]


def read_text(path):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


def test_pdf_has_results_and_no_solutions_or_markup(book):
    text = read_text(book / "book.pdf")
    assert "value = 240; cost = 10" in text
    assert "The intervals behind" not in text
    assert "Each case’s estimate" in text  # A folded table.
    assert "This build, at a cost of 10." in text  # An interactive chart's static version.
    assert "(36)" in text
    assert "Quasi-oracle estimation" in text
    assert "With the control: -0.667" not in text  # A solution.
    assert not re.search(r"show\.\w+\(|\\\w{3}|\{(term|cite)|\*\*[A-Z]|#\w+\(|</", text)
    assert 'href="book.pdf"' in (book / "html/index.html").read_text(encoding="utf-8")
    assert (book / "html/book.pdf").read_bytes() == (book / "book.pdf").read_bytes()


def test_every_figure_and_table_has_a_file(book):
    outputs = [
        output.get("metadata", {}).get("steadylift", {})
        for path in (book / "notebooks").iterdir()
        for cell in json.loads(path.read_bytes())["cells"]
        for output in cell.get("outputs", [])
    ]
    for kind, pattern in {"figure": "figures/*.pdf", "table": "tables/*.tex"}.items():
        names = sorted(output["name"] for output in outputs if output.get("kind") == kind)
        assert sorted(path.stem for path in book.glob(pattern)) == names
    assert "Mean revenue" in read_text(book / "figures/penalty.pdf")
    assert len(PdfReader(book / "figures/penalty.pdf").pages[0].images) == 0
    assert len(PdfReader(book / "figures/true_effects.pdf").pages[0].images) == 1


def test_labels_stay_text_in_typst(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "REFERENCE_PAGES", ())
    rows = "".join(f"<tr><td>{escape(label)}</td></tr>" for label in LABELS)
    paragraphs = "".join(f"<p>{escape(label)}</p>" for label in LABELS)
    (tmp_path / "html").mkdir()
    html = f"<article><h1>Labels</h1>{paragraphs}<table>{rows}</table></article>"
    (tmp_path / "html/page.html").write_text(html, encoding="utf-8")
    pdf.write_pdf(tmp_path, ["page"], Settings(outcome=LABELS[0]))
    text = read_text(tmp_path / "book.pdf")
    assert [text.count(label) for label in LABELS] == [3, 2, 2, 2, 2, 2, 2]


def test_tables_compile_in_plain_latex(book, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("LaTeX is not installed")
    body = format_markdown_table(pd.DataFrame({"label": LABELS, "value": -1.5}), {})
    tables = [format_latex_table("labels", "Some **labels**.", body)]
    tables += [path.read_text(encoding="utf-8") for path in book.glob("tables/*.tex")]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    document = preamble + "\\clearpage\n".join(tables) + r"\end{document}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1000:]
    first_page = PdfReader(tmp_path / "paper.pdf").pages[0].extract_text()
    assert "input{secret}" in first_page.replace(" ", "")
    assert "−1.500" in first_page.replace(" ", "")


def test_missing_extra_is_reported_before_building(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pdf, "find_spec", lambda name: None)
    assert main(["book", "--pdf", "--out", str(tmp_path / "book")]) == 2
    assert "pdf extra" in capsys.readouterr().err
    assert not (tmp_path / "book").exists()
