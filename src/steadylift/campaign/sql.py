"""A tree of rules as one SELECT, for SQLite and DuckDB.

The query assigns the same segments as `score`, or raises an error that names the column.
"""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import pandas as pd

from steadylift.campaign.sql_expressions import (
    add_label_table,
    find_capitals,
    quote_list,
    quote_name,
    quote_text,
    render_check,
    render_column,
    render_flag_test,
    render_label_test,
    render_number_test,
    render_text,
)
from steadylift.campaign.sql_hints import ImportHints, normalize_ids
from steadylift.io.cells import (
    TRUE_LABELS,
)
from steadylift.io.features import Feature
from steadylift.stats.surrogate_tree import Condition, Node, get_segment_names

NOTES = {
    "ticked": "ticked is 1 in the segments that the rules would contact. They only imitate the "
    "list in targets.csv, and know nothing of a cap or of exploration.",
    "holdout": "contact is ticked less this list's holdout, who must be left alone, and is NULL "
    "if none of their IDs is in the table. For later "
    "customers, take contact from `steadylift score`, which draws a new one.",
    "no id": "Do not contact by ticked: with no ID, this query cannot leave the holdout alone. Use "
    "contact in targets.csv.",
    "no go": "The plan is no go, so nobody is to be contacted.",
    "checks": "The WHERE clause raises a JSON path error, which names the column, if a cell would "
    "be read differently than by `steadylift score`.",
}


@dataclass(frozen=True)
class _QueryRenderer:
    """The clauses of the query for one tree."""

    root: Node
    features: Mapping[str, Feature]  # Those that the tree uses.
    hints: ImportHints
    label_tables: Mapping[str, str]  # By feature, the table of its lower-case labels.

    def render_by_segment(self, results: Iterable[str]) -> str:
        """Return a CASE expression that has one of `results` in each leaf."""
        return "\n  ".join(self._render_case(self.root, iter(results)))

    def render_segment(self) -> str:
        names = map(quote_text, get_segment_names(self.root))
        return f"{self.render_by_segment(names)} AS segment"

    def render_source(self, id: str | None) -> str:
        """Return the FROM clause, and a WHERE clause that validates the cells."""
        filters = [f"{render_text(id)} <> ''"] if id else []
        for feature in self.features.values():
            if feature.kind != "flag":
                filters.append(render_check(feature, self.hints))
        if not filters:
            return "FROM customers"
        return "FROM customers\nWHERE " + "\n  AND ".join(filters)

    def _render_case(self, node: Node, results: Iterator[str]) -> list[str]:
        if not node.children:
            return [next(results)]
        else_lines = self._render_case(node.children[0], results)
        then_lines = self._render_case(node.children[1], results)
        if else_lines == then_lines:
            return then_lines
        return [
            f"CASE WHEN {self._render_test(node.children[1].conditions[-1])} THEN",
            *(f"  {line}" for line in then_lines),
            "ELSE",
            *(f"  {line}" for line in else_lines),
            "END",
        ]

    def _render_test(self, condition: Condition) -> str:
        name = condition.column.feature
        level = condition.column.level
        if level is None:
            return render_number_test(condition, self.hints)
        return render_label_test(level, self.features[name], self.label_tables.get(name))


def render_segments_sql(
    root: Node,
    features: Mapping[str, Feature],
    id: str | None,
    holdout_ids: Iterable[str] | None,
    eligible: str | None = None,
    hints: ImportHints | None = None,
) -> str:
    """Return a query on the table `customers` for the ID, `segment`, `ticked` and `contact`.

    `holdout_ids` is None if the plan does not launch. Without an ID, the query returns every
    column and no `contact`.
    """
    used_names = root.get_used_features()
    used_features = {name: feature for name, feature in features.items() if name in used_names}
    lookup_tables: list[str] = []
    label_tables = {}
    for name, feature in used_features.items():
        if capitals := find_capitals(feature):
            label_tables[name] = add_label_table(feature, capitals, lookup_tables)
    renderer = _QueryRenderer(root, used_features, hints or ImportHints(), label_tables)

    if id:
        query = _render_query_by_id(renderer, id, holdout_ids, eligible, lookup_tables)
        note = "holdout"
    else:
        query = _render_query_without_id(renderer, eligible, lookup_tables)
        note = "no id"
    if holdout_ids is None:
        note = "no go"
    notes = f"{NOTES['ticked']} {NOTES[note]} {NOTES['checks']}"
    header = textwrap.indent(textwrap.fill(notes, 80), "-- ")
    return f"{header}\n{query}"


def _render_query_without_id(
    renderer: _QueryRenderer, eligible: str | None, lookup_tables: list[str]
) -> str:
    flags = [str(int(leaf.is_targeted)) for leaf in renderer.root.get_leaves()]
    ticked = f"{renderer.render_by_segment(flags)} AS ticked"
    if eligible:
        ticked = f"CASE WHEN {render_flag_test(eligible, TRUE_LABELS)} THEN 1 ELSE 0 END * {ticked}"
    lookups = "WITH " + ",\n".join(lookup_tables) + "\n" if lookup_tables else ""
    return f"""{lookups}SELECT
  customers.*,
  {renderer.render_segment()},
  {ticked}
{renderer.render_source(None)};
"""


def _render_query_by_id(
    renderer: _QueryRenderer,
    id: str,
    holdout_ids: Iterable[str] | None,
    eligible: str | None,
    lookup_tables: list[str],
) -> str:
    flags = [leaf.is_targeted for leaf in renderer.root.get_leaves()]
    targeted_names = list(compress(get_segment_names(renderer.root), flags))
    is_ticked = f"marked.segment IN ({quote_list(targeted_names or [''])})"
    segment = renderer.render_segment()
    if eligible:
        segment += f",\n  {render_flag_test(eligible, TRUE_LABELS)} AS eligible"
        is_ticked += " AND marked.eligible"

    comparable_ids = pd.Series([*(holdout_ids or [])], dtype="str")
    id_text = render_text(id)
    plain_id = id_text
    if not renderer.hints.exact_ids:
        comparable_ids = normalize_ids(comparable_ids)
        plain_id = f"LTRIM(CASE WHEN {id_text} LIKE '%.%' THEN RTRIM({id_text}, '0')\n"
        plain_id += f"  ELSE {id_text} || '.' END, '0')"
    is_held_out = "TRUE" if holdout_ids is None else "FALSE"
    lacks_holdout = "FALSE"
    if len(comparable_ids):
        is_held_out = f"segments.plain_id IN ({quote_list(comparable_ids)})"
        lacks_holdout = "(SELECT MAX(held_out) FROM marked) = 0"
    return f"""WITH {"".join(f"{lookup},\n" for lookup in lookup_tables)}segments AS (SELECT
  {render_column(id)} AS id,
  {plain_id} AS plain_id,
  {segment}
{renderer.render_source(id)}),
marked AS (SELECT *, CASE WHEN {is_held_out} THEN 1 ELSE 0 END AS held_out FROM segments)
SELECT
  marked.id AS {quote_name(id)},
  marked.segment,
  CASE WHEN {is_ticked} THEN 1 ELSE 0 END AS ticked,
  CASE WHEN {lacks_holdout} THEN NULL
  WHEN {is_ticked} THEN 1 - marked.held_out ELSE 0 END AS contact
FROM marked;
"""
