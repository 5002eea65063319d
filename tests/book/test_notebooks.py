"""The notebooks' sources, inspected and executed in the test process."""

import ast
import builtins
import re
import symtable
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest

from steadylift import Settings, formatting
from steadylift.book.pages import find_page, get_tags, is_display_cell, list_notebook_pages
from steadylift.settings import PARAMETERS, USER_INPUT_PARAMETERS

from pages import run_page

parametrize_pages = pytest.mark.parametrize(
    "page", list_notebook_pages(), ids=lambda page: page.name
)
UNPROFITABLE_PARAMETERS = {
    "n_seeds": 3,
    "cost": 500,
    "call_cost": 500,
    "mc_runs": 20,
    "n_trees": 1,
    "workers": 1,
}
# These chapters implement their method in visible code, and compare it with the package.
METHOD_CHAPTERS = [
    "03_models",
    "04_selection",
    "05_stability",
    "06_distillation",
    "07_leaf_selection",
    "11_meta_learners",
]


def list_visible_code(page, tags=()):
    """Return the source of each visible code cell that has exactly these tags."""
    return [
        cell.source
        for cell in page.read().cells
        if cell.cell_type == "code" and not is_display_cell(cell) and get_tags(cell) == list(tags)
    ]


def find_loaded_names(source):
    return {
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def find_bound_names(source):
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case ast.alias():
                names.add(node.asname or node.name)
            case ast.FunctionDef() | ast.ExceptHandler():
                names.add(node.name)
            case ast.arg():
                names.add(node.arg)
    return names


def run_cell(page, phrase, **variables):
    """Execute the one cell that contains `phrase`, and return the text that it shows."""
    (source,) = [cell.source for cell in page.read().cells if phrase in cell.source]
    show = MagicMock()
    exec(source, vars(formatting) | {"show": show, "np": np, "pd": pd} | variables)
    paragraphs = [text for call in show.text.call_args_list for text in call.args]
    return " ".join(" ".join(paragraphs).split())


@pytest.mark.parametrize("name", METHOD_CHAPTERS)
def test_method_chapter_has_short_visible_code(name):
    lines = "\n".join(list_visible_code(find_page(name))).splitlines()
    assert 25 <= len([line for line in lines if line]) <= 60


@parametrize_pages
def test_visible_code_and_solutions_use_no_hidden_names(page):
    defined_names = {*vars(builtins), "settings", "compute"}  # Chapter 1 introduces these two.
    for source in [*list_visible_code(page), *list_visible_code(page, tags=["solution"])]:
        defined_names |= find_bound_names(source)
        assert find_loaded_names(source) <= defined_names


@parametrize_pages
def test_layout_cells_rebind_no_name_that_visible_code_reads(page):
    visible_names = set()
    rebound_names = set()
    for cell in page.read().cells:
        if cell.cell_type != "code" or "parameters" in get_tags(cell):
            continue
        statements = [
            ast.unparse(node)
            for node in ast.parse(cell.source).body
            if not isinstance(node, ast.FunctionDef)
        ]
        bound_names = find_bound_names("\n".join(statements))
        assert not bound_names & set(USER_INPUT_PARAMETERS)
        if is_display_cell(cell):
            rebound_names |= bound_names & visible_names
        else:
            rebound_names -= bound_names
            visible_names |= bound_names
            assert not find_loaded_names(cell.source) & rebound_names


@parametrize_pages
def test_solution_ends_with_prose(page):
    cells = page.read().cells
    for cell, next_cell in zip(cells, [*cells[1:], None], strict=True):
        solution_continues = next_cell is not None and "solution" in get_tags(next_cell)
        if "solution" in get_tags(cell) and not solution_continues:
            assert cell.cell_type == "markdown" or is_display_cell(cell)


@parametrize_pages
def test_parameters_cell_holds_defaults(page):
    source = next(cell.source for cell in page.read().cells if "parameters" in get_tags(cell))
    values = {}
    exec(source, {}, values)
    assert Settings(**values) == Settings()


@parametrize_pages
def test_declared_results_equal_compute_calls(page):
    called_functions = set()
    for node in ast.walk(ast.parse(page.path.read_text())):
        match node:
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id="compute"), attr=name),
                args=[ast.Name(id="settings")],
                keywords=[],
            ):
                called_functions.add(name)
    assert sorted(page.list_results()) == sorted(called_functions)


@parametrize_pages
def test_page_runs_without_profit_or_hillstrom(page, monkeypatch):
    monkeypatch.delenv("STEADYLIFT_DATA", raising=False)
    result = run_page(page, UNPROFITABLE_PARAMETERS)
    text = result.text
    assert ("Same as the package: True" in result.stdout) == (page.name in METHOD_CHAPTERS)
    assert "Same as the package: False" not in result.stdout

    used_parameters = result.accessed_settings | {"workers"}
    if page.name == "index":  # It reads these only on a user's trial.
        used_parameters |= {*USER_INPUT_PARAMETERS, "empty_arm", "uplift_ranking"}
    assert used_parameters == {*page.list_parameters(), "workers"}

    assert not re.search(r"\b(nan|inf|None)\b", text)
    table_names = {output["name"] for output in result.outputs if "csv" in output}
    assert "leaf_selection" not in table_names
    match page.name:
        case "index" | "scorecard":
            assert "not run" in text.lower()
        case "04_selection":
            assert "no model made money" in text
            assert "even when it expects a loss" in text
        case "05_stability":
            assert "no revenue to trade" in text
        case "07_leaf_selection":
            captions = [output["caption"] for output in result.outputs if "caption" in output]
            assert all("Simulated customers" in caption for caption in captions)
            assert all(name.startswith("simulated_") for name in table_names)
            assert "STEADYLIFT_DATA" in text
        case "10_your_campaign":
            assert "contact nobody" in text


def test_chapter_9_counts_cvar_gains_and_losses():
    rows = []
    for faced, mean, tail in [("a", 9, 3), ("b", 4, 1), ("c", 4, 2), ("d", 6, 5)]:
        rows.append((faced, "add_split", 5, 2))
        rows.append((faced, "programme", mean, tail))
    results = pd.DataFrame(rows, columns=["faced", "method", "mean_uplift", "tail_uplift"])
    compute = MagicMock()
    compute.cvar_study.return_value = results.assign(unit="", solved_for="a", real=True)
    text = run_cell(find_page("9"), "errors strike as assumed", compute=compute, settings=None)
    assert "better worst 5% in 1 of 1 cases, and a lower mean in 0." in text
    assert "the programme's is 1.5 times as large" in text
    assert "gains nothing on the worst 5% in 2 of 3 cases, and has a lower mean in 2." in text


@parametrize_pages
def test_page_variables_shadow_no_undeclared_parameter(page):
    # On a second run, `Settings.from_notebook` would read such a variable as a setting.
    symbols = symtable.symtable(page.path.read_text(), page.name, "exec").get_symbols()
    variables = {symbol.get_name() for symbol in symbols if symbol.is_local()}
    assert variables & set(PARAMETERS) <= set(page.list_parameters())
