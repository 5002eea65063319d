"""Last period's target list, from which a change has a cost."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, HashArray
from steadylift.campaign.pilot import TableSchema
from steadylift.campaign.target_files import MAX_CUSTOMERS, get_id_column
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import parse_booleans, to_text, unescape_formulas
from steadylift.io.ids import read_ids, require_unique_ids
from steadylift.io.sources import ReadOptions, Source
from steadylift.io.tables import read_table


@dataclass(frozen=True)
class PreviousTargets:
    keys: HashArray
    selected: BoolArray
    notices: tuple[str, ...]

    def get_status(self, keys: HashArray) -> FloatArray:
        """Return 1 for customers who were selected, −1 for those who were not, and 0 if new."""
        status = np.append(2.0 * self.selected - 1, 0)
        return status[pd.Index(self.keys).get_indexer(keys)]


def read_previous_targets(
    source: Source, schema: TableSchema, options: ReadOptions
) -> PreviousTargets:
    """Read the `targets.csv` of an earlier plan, or any table with the ID and `selected`."""
    if schema.id is None:
        raise InputError(
            t"{Parameter('previous'):name} matches customers by their ID, so the plan needs "
            t"{Parameter('id')}."
        )
    id_columns = [get_id_column(schema), schema.id]
    table = read_table(
        source, ["selected"], MAX_CUSTOMERS, options, id_columns, mandatory_columns=["selected"]
    )
    id_column = next(filter(table.has_column, id_columns), schema.id)
    cells = table.select_columns([id_column, "selected"]).cells
    ids, hashes = read_ids(unescape_formulas(to_text(cells[id_column])))
    return PreviousTargets(
        keys=require_unique_ids(ids, hashes),
        selected=parse_booleans(cells["selected"]),
        notices=table.notices,
    )
