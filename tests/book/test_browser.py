"""Every page, opened from file:// in Chromium with no network."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from steadylift import plan, review
from steadylift.formatting import format_money

from samples import CALL_OPTIONS, make_call_pilot

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
FIND_DEFECTS_SCRIPT = """() => {
  const all = selector => [...document.querySelectorAll(selector)];
  const prose = all("article :is(p, li, td, caption)").map(node => {
    const copy = node.cloneNode(true);
    const parameterNames = node.closest(".field-list") ? ", strong" : "";  // Such as **options.
    copy.querySelectorAll("code, pre, .math" + parameterNames).forEach(code => code.remove());
    return copy.textContent;
  });
  return [
    ...all("article .math").filter(node => !node.querySelector("svg"))
      .map(node => node.textContent),
    ...all("[data-mjx-error], mjx-container [fill=red]").map(node => node.outerHTML),
    ...all("article img").filter(node => !node.naturalWidth || node.alt.length < 30)
      .map(node => node.src),
    ...all("figure").filter(node => node.querySelector("figcaption > p").offsetTop
      > node.querySelector("img").offsetTop).map(node => node.id),
    ...all("article table").filter(node => node.getBoundingClientRect().right > innerWidth)
      .map(node => node.innerText),
    ...prose.filter(text => /\\$|:::|\\| .* \\||```|\\*\\*|\\bnan\\b|\\]\\(/.test(text)),
    ...(document.documentElement.scrollWidth > innerWidth ? ["wider than the screen"] : []),
  ];
}"""


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not executable and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)


@pytest.fixture(params=[1300, 390], ids=["desktop", "phone"])
def tab(browser, request):
    context = browser.new_context(viewport={"width": request.param, "height": 800}, offline=True)
    tab = context.new_page()
    problems = []

    def record_network_request(request):
        if request.url.startswith("http"):
            problems.append(request.url)

    tab.on("requestfailed", lambda request: problems.append(request.url))
    tab.on("request", record_network_request)
    tab.on("pageerror", lambda error: problems.append(str(error)))
    yield tab
    context.close()
    assert problems == []


def test_pages_render_without_defects(book, tab):
    figure_count = 0
    for path in sorted((book / "html").glob("*.html")):
        tab.goto(path.as_uri())
        tab.evaluate("window.MathJax?.startup?.promise")
        assert tab.evaluate(FIND_DEFECTS_SCRIPT) == [], path.name
        figure_count += tab.locator("article figure img").count()
    notebook_texts = [path.read_text(encoding="utf-8") for path in (book / "notebooks").iterdir()]
    assert figure_count == sum(text.count('"kind": "figure"') for text in notebook_texts) > 15


def test_search_finds_computed_text(book, tab):
    tab.goto((book / "html/search.html").as_uri() + "?q=jackknife")
    expect(tab.locator("#search-results a[href*='05_stability']").first).to_be_visible()


@pytest.mark.parametrize(
    ("query", "expected_url", "excerpt"),
    [
        ("28,180", "04_selection.html#table-panel-b-as-published", "(28,180)"),
        ("3706", "04_selection.html#table-panel-a-as-published", "(3,706)"),
        ("<b>-761", None, None),
    ],
)
def test_search_finds_numbers_with_excerpt(book, tab, query, expected_url, excerpt):
    tab.goto((book / "html/search.html").as_uri() + f"?q={query}")
    if expected_url:
        expect(tab.locator(f"#search-results li:has(a[href='{expected_url}'])")).to_contain_text(
            excerpt
        )
    else:
        expect(tab.locator("#search-results")).to_have_text("Nothing in the book matches.")


def test_search_ranks_published_table_first(book, tab):
    tab.goto((book / "html/search.html").as_uri() + "?q=Table+3")
    expect(tab.locator("#search-results li").first).to_contain_text("Paper 1, Table 3, Panel A.")


def test_front_page_links_to_each_published_table_and_figure(book, browser, data_directory):
    tab = browser.new_page()
    tab.goto((book / "html/index.html").as_uri())
    links = tab.locator("#table-contents a").evaluate_all("all => all.map(a => [a.text, a.href])")
    assert len(links) == 14
    for item, url in links:
        tab.goto(url)
        expect(tab.locator("#" + url.partition("#")[2])).to_contain_text(f"{item}.")
    tab.close()


def test_contents_drawer_closes_on_phone(book, browser):
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    tab.goto((book / "html/04_selection.html").as_uri())
    tab.locator("button.secondary-toggle:visible").click()
    tab.locator("dialog a[href='#takeaways']").click()
    expect(tab.locator("dialog[open]")).to_have_count(0)
    expect(tab.locator("#takeaways h2")).to_be_in_viewport()
    tab.close()


def test_menu_links_to_chapter(book, tab):
    tab.goto((book / "html/index.html").as_uri())
    if tab.viewport_size["width"] < 600:
        tab.locator("button.primary-toggle:visible").click()
    tab.locator("nav a[href='04_selection.html']:visible").click()
    tab.wait_for_load_state()
    expect(tab.locator("article h1").last).to_contain_text("Policy selection")


def test_slider_shows_computed_profit(book, tab):
    sweep = pd.read_csv(book / "tables/price_sweep.csv").set_index(["ratio", "policy"])["profit"]
    tab.goto((book / "html/12_sensitivity.html").as_uri())
    frame = tab.locator(".price-slider .frame:visible")
    expect(frame).to_contain_text("At a cost of 10, the book’s own")
    tab.locator(".price-slider input").fill("11")
    expect(frame).to_contain_text("At a cost of 24,")
    expect(frame).to_contain_text(f"{240 * sweep[0.1, 'Oracle']:,.0f}")


def test_explorer_shows_selected_grid_point(book, tab):
    table = pd.read_csv(book / "tables/sensitivity.csv", dtype={"model": str})
    row = table.set_index(["variant", "cost", "model"]).loc["Penalty 1,000", 40, "2"]
    tab.goto((book / "html/12_sensitivity.html").as_uri())
    frame = tab.locator(".variant-explorer .frame:visible")
    expect(frame).to_contain_text("This build, at a cost of 10.")
    tab.get_by_role("combobox", name="Variant").select_option(label="Penalty 1,000")
    tab.get_by_role("combobox", name="Cost of a contact").select_option(label="40")
    expected = f"{format_money(row['mean_ir'])} ({row['target_jaccard']:.2f})"
    expect(frame.locator(".bar").nth(1)).to_contain_text(expected)


def test_solutions_are_collapsed_and_handout_downloads(book, tab):
    tab.goto((book / "html/04_selection.html").as_uri())
    expect(tab.get_by_text("With the control: -0.667")).to_be_hidden()
    tab.get_by_text("Solution", exact=True).first.click()
    expect(tab.get_by_text("With the control: -0.667")).to_be_visible()
    with tab.expect_download() as download:
        tab.locator("a.download").click()
    assert download.value.suggested_filename == "04_selection.ipynb"
    assert "value = 240.0" in download.value.path().read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Reports with long names, large amounts, two offers and a cap, for the widest tables."""
    directory = tmp_path_factory.mktemp("reports")
    rng = np.random.default_rng(0)
    pilot = make_call_pilot(rng, 3000, 0.67, 0.4, lambda table: 0.5 * (table["months"] < 30))
    pilot.loc[(pilot.index % 2 == 0) & (pilot["group"] == "call"), "group"] = "a_voucher_by_post"
    pilot = pilot.rename(columns={"months": "MonthsSinceTheFirstContractWasSignedByCustomer"})
    result = plan(pilot, **CALL_OPTIONS | {"value": 1_234_567, "cost": 200_000}, max_share=0.35)
    result.save(directory / "plan")
    review(result, result.targets.assign(stayed=pilot["stayed"])).save(directory / "review")
    return directory


@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (680, "screen"), (680, "print")])
def test_report_fits_phone_and_a4_width(browser, reports, width, media):
    tab = browser.new_page(viewport={"width": width, "height": 700})
    tab.emulate_media(media=media)
    find_overflow_script = """all => all
      .filter(node => node.getBoundingClientRect().right > innerWidth
        || node.scrollWidth > node.clientWidth + 1).map(node => node.innerText)"""
    for name in ("review", "plan"):
        tab.goto((reports / name / "report.html").as_uri())
        assert tab.locator("td, th, h1, dd, p").evaluate_all(find_overflow_script) == []
    assert tab.locator("dt").all_inner_texts() == ["Whom", "How many", "Cost", "Profit", "Rests on"]
    expect(tab.locator("dd").nth(3)).to_be_in_viewport(ratio=1)
    tab.close()
