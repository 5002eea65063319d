"""The numbers that the papers publish, which the book uses only for comparison."""

from importlib.resources import files

import pandas as pd

from steadylift.formatting import format_list
from steadylift.settings import PARAMETERS, Settings

# The papers do not state these, but the reconstructed specification assumes their defaults.
CALIBRATED_SETTINGS = (
    "penalty",
    "tree_depth",
    "effect_scale",
    "effect_sharpness",
    "signal_weights",
    "scenario",
)
PAPER_1_SETTINGS = (
    "value",
    "cost",
    "fractions",
    "n_seeds",
    "base_learner",
    "learners",
    "treated_share",
    "train_size",
    *CALIBRATED_SETTINGS,
)


def load_published_numbers() -> pd.DataFrame:
    """Return a row for each number: its source, group, item, measure and printed digits."""
    with (files("steadylift.book") / "published.csv").open("rb") as file:
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
    return table.assign(published=table["printed"].astype(float))


def get_published_table(source: str) -> pd.DataFrame:
    """Return a table with a column for each measure, and rows in the paper's order."""
    rows = load_published_numbers().query("source == @source", local_dict={"source": source})
    table = rows.groupby(["group", "item", "measure"], sort=False)["published"].first()
    order = table.index.droplevel("measure").unique()
    return table.unstack().loc[order].rename_axis(columns=None)


def get_published_panel(regime: str) -> pd.DataFrame:
    """Return one regime's rows of paper 1's Tables 3 and 4, indexed by model in Table 3's order."""
    performance = get_published_table("Paper 1, Table 3").loc[regime]
    stability = get_published_table("Paper 1, Table 4").loc[regime]
    panel = performance.join(stability).rename(index=int).rename_axis("model")
    return panel.assign(sar=panel["mean_ir"] * panel["target_jaccard"])


def describe_departures(settings: Settings, *names: str) -> str:
    """Name the settings (of `names`, or of all) that differ from the papers', if any do."""
    departures = settings.list_deviations(*names)
    departures += [
        name
        for name in CALIBRATED_SETTINGS
        if (name in names or not names) and getattr(settings, name) != PARAMETERS[name].default
    ]
    if settings.learners and "learners" in names:
        departures.append("learners")
    if not departures:
        return ""
    changed = format_list(f"`{name}`" for name in departures)
    return (
        f"This build changes {changed}, so it is not a replication, and its results need not be "
        "near the published ones."
    )


def get_published_segments() -> dict[str, str]:
    """Return Table 5's leaves, by number, as expressions for `DataFrame.eval`."""
    rows = load_published_numbers().query("source == 'Paper 1, Table 5'")
    return dict(zip(rows["item"], rows["group"], strict=True))
