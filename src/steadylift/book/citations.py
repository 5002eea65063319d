"""Author-year citations: their style in Sphinx, and their plain text in a standalone notebook."""

import re
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from pybtex import plugin
from pybtex.backends import plaintext
from pybtex.database.input.bibtex import Parser
from sphinxcontrib.bibtex.plugin import register_plugin
from sphinxcontrib.bibtex.style.referencing import BracketStyle
from sphinxcontrib.bibtex.style.referencing.author_year import AuthorYearReferenceStyle

CITATION_PATTERN = re.compile(r"\{cite:([tp])\}`(\w+)`")

make_round_brackets = partial(BracketStyle, left="(", right=")")


@dataclass
class RoundBracketStyle(AuthorYearReferenceStyle):
    """Write "Cohen (1960)", where the stock style has square brackets."""

    bracket_parenthetical: BracketStyle = field(default_factory=make_round_brackets)
    bracket_textual: BracketStyle = field(default_factory=make_round_brackets)


def setup(app: Any) -> None:
    register_plugin("sphinxcontrib.bibtex.style.referencing", "round", RoundBracketStyle)
    # Otherwise each citation scans every installed package's entry points for this class.
    plugin.register_plugin("pybtex.backends", "plaintext", plaintext.Backend, force=True)


def expand_citations(markdown: str, bibtex_path: Path) -> str:
    """Replace each `cite:t` or `cite:p` role by the authors and the year."""

    def format_citation(match: re.Match[str]) -> str:
        role, key = match.groups()
        entry = _read_entries(bibtex_path)[key]
        surnames = [person.last_names[0] for person in entry.persons["author"]]
        authors = f"{surnames[0]} et al." if len(surnames) > 2 else " and ".join(surnames)
        year = entry.fields["year"]
        return f"{authors} ({year})" if role == "t" else f"({authors}, {year})"

    return CITATION_PATTERN.sub(format_citation, markdown)


@cache
def _read_entries(bibtex_path: Path) -> Any:
    return Parser(encoding="utf-8").parse_file(bibtex_path).entries
