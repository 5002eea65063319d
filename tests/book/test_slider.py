import re

import pandas as pd

from steadylift.book.figures.widgets import render_price_slider
from steadylift.plotting import BLUE, GREY, RED

SWEEP = pd.DataFrame(
    [
        (0.0, "Everyone", 60, 1),
        (0.0, "Model 2", 50, 0.5),
        (0.0, "Oracle", 75, 0.6),
        (0.1, "Everyone", -10, 1),
        (0.1, "Model 2", 15, 0.25),
        (0.1, "Oracle", 30, 0.4),
        (0.2, "Everyone", -110, 1),
        (0.2, "Model 2", 0, 0),
        (0.2, "Oracle", 5, 0.1),
    ],
    columns=["ratio", "policy", "profit", "share"],
)


def test_slider_starts_at_build_prices():
    html = render_price_slider(SWEEP, value=204, cost=20.4)
    assert 'min="0" max="2" value="1"' in html
    (visible_heading,) = re.findall('class="frame"><p>(.*?)</p>', html)
    assert visible_heading == (
        "At a cost of 20.4, the book’s own, which is 10% of the value, the best policy is "
        "<b>Model 2</b>."
    )


def test_slider_draws_losses_left_of_zero_and_profits_right():
    bar_pattern = r"margin-left:(.*?)%;width:(.*?)%;.*?background:(.*?)\".*?<span>(.*?)</span>"
    assert re.findall(bar_pattern, render_price_slider(SWEEP, value=200, cost=22))[2:7] == [
        ("25.0", "75.0", GREY, "15,000 (60%)"),
        ("15.0", "10.0", RED, "−2,000 (100%)"),
        ("25.0", "15.0", BLUE, "3,000 (25%)"),
        ("25.0", "30.0", GREY, "6,000 (40%)"),
        ("0.0", "25.0", RED, "−22,000 (100%)"),
    ]
