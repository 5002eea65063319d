"""Execution of a page's source in the test process."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from io import StringIO
from unittest.mock import patch

import pandas as pd

from steadylift import Settings
from steadylift.book import show
from steadylift.book.pages import get_tags
from steadylift.settings import PARAMETERS


@dataclass
class PageResult:
    text: str = ""  # The Markdown that `show` displayed.
    stdout: str = ""
    outputs: list = field(default_factory=list)  # The metadata of each output of `show`.
    accessed_settings: set = field(default_factory=set)  # By the page, or by code that it calls.
    variables: dict = field(default_factory=dict)

    @property
    def tables(self):
        return {
            output["name"]: pd.read_csv(StringIO(output["csv"]))
            for output in self.outputs
            if "csv" in output
        }


def run_page(page, parameters):
    """Execute a page, overriding those of `parameters` that it declares."""
    result = PageResult()
    page_settings = []
    original_from_notebook = Settings.from_notebook

    def record_settings(variables):
        settings = original_from_notebook(variables)
        page_settings.append(settings)
        return settings

    def record_access(settings, name):
        # `dataclasses.replace` reads every field, which is not a use of the setting.
        is_copy = sys._getframe(1).f_code.co_name in {"replace", "_replace"}
        is_page_settings = any(settings is instance for instance in page_settings)
        if name in PARAMETERS and is_page_settings and not is_copy:
            result.accessed_settings.add(name)
        return object.__getattribute__(settings, name)

    def record_output(data, raw, metadata):
        result.text += data.get("text/markdown", "") + "\n"
        result.outputs.append(metadata["steadylift"])

    overrides = {name: parameters[name] for name in page.list_parameters() if name in parameters}
    with (
        patch.object(Settings, "__getattribute__", record_access),
        patch.object(Settings, "from_notebook", record_settings),
        patch.multiple(show, DOTS_PER_INCH=20, display=record_output),
        redirect_stdout(StringIO()) as stdout,
    ):
        for cell in page.read().cells:
            if cell.cell_type == "code":
                exec(cell.source, result.variables)
            if "parameters" in get_tags(cell):
                result.variables |= overrides
    result.stdout = stdout.getvalue()
    return result
