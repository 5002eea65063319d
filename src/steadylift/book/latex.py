"""A displayed table as a LaTeX table, which needs only the package booktabs."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token

MARKDOWN_PARSER = MarkdownIt().enable("table")
MAX_UNWRAPPED_LENGTH = 30  # A column with a longer cell is set as a paragraph.
PARAGRAPH_SHARE = 0.5  # Of the line width, for all such columns together.

ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After a row's end, these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{NO-BREAK SPACE}": "~",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≠": r"$\ne$",
    "→": r"$\to$",
}
# pdfLaTeX's default fonts lack other characters, which XeLaTeX and LuaLaTeX accept.
UNSUPPORTED_PATTERN = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ýÿ-ăĆ-ďĒ-ėĚ-ěŁ-ňŐ-ţŤťŮ-űŹ-ž£€±°–—‘’“”…]+")  # noqa: RUF001
INLINE_MARKUP = {
    "strong_open": r"\textbf{",
    "strong_close": "}",
    "em_open": r"\emph{",
    "em_close": "}",
    "softbreak": " ",
}


def format_latex_table(name: str, caption: str, body: str) -> str:
    """Convert the Markdown of a table and its caption."""
    rows: list[list[str]] = []
    is_right_aligned = []
    for token in MARKDOWN_PARSER.parse(body):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "th_open":
            is_right_aligned.append("right" in str(token.attrs.get("style")))
        elif token.type == "inline":
            rows[-1].append(_format_inline(token))
    headings, *cells = (" & ".join(row) + r" \\" for row in rows)
    (caption_token,) = MARKDOWN_PARSER.parseInline(caption)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_format_inline(caption_token)}}}",
        rf"\label{{tab:{name}}}",
        rf"\begin{{tabular}}{{{_format_columns(rows[1:], is_right_aligned)}}}",
        r"\toprule",
        headings,
        r"\midrule",
        *cells,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_columns(rows: list[list[str]], is_right_aligned: list[bool]) -> str:
    long_columns = [
        index
        for index, is_number in enumerate(is_right_aligned)
        if not is_number and any(len(row[index]) > MAX_UNWRAPPED_LENGTH for row in rows)
    ]
    specifiers = ["r" if is_number else "l" for is_number in is_right_aligned]
    for index in long_columns:
        specifiers[index] = rf"p{{{PARAGRAPH_SHARE / len(long_columns):.2f}\linewidth}}"
    return "".join(specifiers)


def _format_inline(token: Token) -> str:
    parts = []
    for child in token.children or []:
        if child.type == "text":
            parts.append(escape_latex(child.content))
        elif child.type == "code_inline":
            parts.append(rf"\texttt{{{escape_latex(child.content)}}}")
        elif child.content == "<br>":
            parts.append(" ")
        else:  # A link keeps only its text.
            parts.append(INLINE_MARKUP.get(child.type, ""))
    return "".join(parts)


def escape_latex(text: str) -> str:
    """Escape every special character. Under pdfLaTeX, one that it lacks becomes a question mark."""
    escaped = text.translate(str.maketrans(ESCAPES))
    return UNSUPPORTED_PATTERN.sub(
        lambda match: rf"\ifdefined\Umathcode {match[0]}\else {'?' * len(match[0])}\fi{{}}", escaped
    )
