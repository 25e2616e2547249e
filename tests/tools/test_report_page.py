"""The report's page in a real browser, with real keys and a real mouse."""

import shutil

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import load, tools

NAME = '</script><img src=x onerror="document.title=1">&lt;\\N$data'
LAYERS, DEPTH = 24, 3
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def report():
    """Large enough to fold as it is written, and small enough to stay flat as it runs."""
    operators, x = [], "x"
    for scope in (f"encoder/layer.{n}/block{k}" for n in range(LAYERS) for k in range(DEPTH)):
        operators += [
            operator("FC", [x, "w", "b"], f"{scope}/product"),
            operator("Relu", f"{scope}/product", f"{scope}/positive"),
            operator("Copy", f"{scope}/positive", x := f"{scope}/copy"),
        ]
    weights = init_net(w=np.eye(8, dtype="f4"), b=np.zeros(8, "f4"))
    predictor = load(weights, net(*operators, operator("Softmax", x, NAME)), device="reference")
    return tools.report(predictor, {"x": np.ones((4, 8), "f4")}, title=NAME, runs=1)


@pytest.fixture(scope="module")
def open_page(report, need, missing, tmp_path_factory):
    need("pygraphviz"), need("playwright")
    chromium = shutil.which("chromium") or missing("Chromium is needed")
    file = tmp_path_factory.mktemp("report") / "report.html"
    file.write_text(report.html(), "utf-8")
    with need("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page(), file.as_uri()


@pytest.fixture
def page(open_page):
    page, address = open_page
    faults, requests = [], set()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.add(request.url))
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("about:blank")
    page.goto(address)
    yield page
    assert (faults, requests) == ([], {address})


def lies_within(page, inner, outer):
    a, b = page.locator(inner).first.bounding_box(), page.locator(outer).bounding_box()
    return all(
        b[at] - 2 <= a[at] and a[at] + a[size] <= b[at] + b[size] + 2 for at, size in (("x", "width"), ("y", "height"))
    )


def test_names_stay_text_and_fit_their_boxes(page):
    assert (page.text_content("h1"), page.locator("img").count()) == (NAME, 0)
    overflows = "all => all.filter(shape => shape.getBBox().width > shape.firstChild.getBBox().width + 1).length"
    assert page.eval_on_selector_all(".drawing .shape", overflows) == 0
    page.keyboard.type("/onerror")
    assert NAME in page.text_content("#facts")
    assert page.locator("img").count() == 0


def test_search_takes_typed_words_in_any_order(page):
    page.click("#search")
    page.keyboard.type("block1/ RELU layer.17")
    assert (page.input_value("#search"), page.text_content("#matches")) == ("block1/ RELU layer.17", "1 of 2")
    assert page.text_content("#facts h2") == "Dense +Relu"
    assert page.locator("#before .selected").all_text_contents()[1].startswith("Relu")
    assert page.text_content("#before .trail").endswith("layer.17")
    page.keyboard.press("Enter")
    assert (page.text_content("#matches"), page.text_content("#facts h2")) == ("2 of 2", "Relu")
    page.keyboard.type("x")
    assert (page.text_content("#matches"), page.locator(".selected").count()) == ("no match", 0)
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") != "search"


def test_the_keyboard_walks_the_graph_and_back_returns(page):
    page.focus("#before .drawing")
    for key in "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    assert page.text_content("#before .trail").endswith("layer.1")
    page.keyboard.press("ArrowDown")
    assert "encoder/layer.1/block0/positive" in page.text_content("#facts")
    assert page.locator("#after .selected").count() == 1
    page.keyboard.press("Escape")
    assert page.text_content("#before .trail") == "As written"
    page.go_back()
    assert page.text_content("#before .trail").endswith("layer.1")
    page.go_back()
    assert (page.text_content("#before .trail"), page.locator(".selected").count()) == ("As written", 0)


def test_dragging_pans_and_zooming_keeps_the_selection_in_view(page):
    page.keyboard.type("/dense layer.12/block0")
    selected, pane = "#after .selected", "#after .drawing"
    start = page.locator(selected).bounding_box()
    page.mouse.move(start["x"] + 10, start["y"] + 80)
    page.mouse.down()
    page.mouse.move(start["x"] + 10, start["y"] + 180, steps=4)
    page.mouse.up()
    assert page.locator(selected).bounding_box()["y"] == pytest.approx(start["y"] + 100, abs=1)
    assert "layer.12/block0" in page.text_content("#facts")  # a drag is no click
    page.mouse.wheel(0, 200)
    page.wait_for_function(
        f"() => document.querySelector('{selected}').getBoundingClientRect().width < {start['width'] - 20}"
    )
    assert lies_within(page, selected, pane)
    page.focus(pane)
    for key in "-" * 12 + "+" * 12 + "0":
        page.keyboard.press(key)
        assert lies_within(page, selected, pane)


def test_rows_and_buffers_lead_to_their_steps(page, report):
    page.click("[data-view=times]")
    assert page.locator("tbody tr").count() == len(report.profile.steps)
    page.click("th button:text('step')")
    page.click("tbody tr:last-child button")
    assert page.text_content("#facts h2") == "Softmax"
    page.go_back()
    assert page.is_visible("#times")
    page.click("[data-view=memory]")
    assert page.locator(".block:visible").count() == len(report.arenas[0].blocks)
    page.hover(".block")
    assert page.text_content(".pointed").startswith("Dense encoder/layer.0/block0/")
    page.click(".block")
    assert lies_within(page, "#after .selected", "#after .drawing")


@pytest.mark.parametrize("width", [1280, 800, 400])
def test_it_is_readable_in_a_narrow_window(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    page.keyboard.type("/relu layer.3/block0")
    page.keyboard.press("Enter")
    assert page.locator("#before .drawing").bounding_box()["width"] >= min(width, 450) - 1
    assert lies_within(page, "#before .selected", "#before .drawing")
    page.click("[data-view=times]")
    assert page.evaluate("() => document.querySelector('#times').scrollWidth") <= width
    assert page.text_content("tbody td").endswith(" ms")
