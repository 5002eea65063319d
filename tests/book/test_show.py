import numpy as np
import pandas as pd
from markdown_it import MarkdownIt

from steadylift.book.show import format_markdown_table
from steadylift.formatting import format_models, format_number, format_percent


def test_markdown_table_escapes_text_and_marks_missing_values():
    frame = pd.DataFrame({"note": ["<b>a|b</b>*c*", "x"], "mean_ir": [-1234.5, np.nan]})
    html = MarkdownIt().enable("table").render(format_markdown_table(frame, {}))
    assert ">&lt;b&gt;a|b&lt;/b&gt;*c*<" in html
    assert ">−1,234<" in html
    assert ">–<" in html


def test_formatters_handle_empty_single_and_multiple_values():
    names = [format_models(labels) for labels in ([], [4], [2, 4, 5])]
    assert names == ["no model", "Model 4", "Models 2, 4 and 5"]
    percentages = [format_percent(share) for share in (0.025, 0.0999, 1, np.nan)]
    assert percentages == ["2.5%", "10%", "100%", "undefined"]
    assert format_number(-0.0001) == "0.000"
