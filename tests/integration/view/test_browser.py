"""The HTML report in headless Chromium."""

import itertools
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import tilefoundry
from tests.integration.view.shown_programs import HOSTILE, content_of, decayed_sum, mlp
from tests.support.programs import ROOT, program
from tilefoundry import Topology
from tilefoundry.inspection.view.page import render
from tilefoundry.schedule import schedule


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a document from a file. Afterwards, it must have logged nothing and asked for nothing else."""
    tab, path, faults = browser.new_page(viewport={"width": 1440, "height": 900}), tmp_path / "page.html", []
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def show(document):
        path.write_text(document, encoding="utf-8")
        tab.goto(path.as_uri())
        assert not faults
        return tab

    yield show
    tab.close()
    assert not faults


@pytest.fixture
def smollm(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "llama")
    from checkpoint import Config
    from model import llama

    return llama(Config(49152, 576, 1536, 30, 9, 3, 64, 8192, 1e-5, (1.0,) * 32, True), "bf16", lambda _: "bf16")


def op(scope, name):
    return scope.locator(".op").filter(has=scope.locator("text", has_text=re.compile(f"^{name}$")))


def test_a_click_on_an_op_shows_its_line_cost_and_code(show, planned):
    tab = show(planned)
    op(tab, "softmax").click()
    expect(tab.locator("#source")).to_contain_text("return tf.softmax(hidden @ down, axis=-1)")
    op(tab, "matmul").first.click()
    expect(tab.locator("#source code")).to_have_text("hidden = tf.relu(x @ up)")
    expect(tab.locator("#source .place")).to_have_text(re.compile(r"^shown_programs\.py:\d+$"))
    expect(tab.locator("#cost")).to_contain_text("16.8 Mflop of bf16")
    assert tab.locator("#code").text_content() == content_of(planned)["code"]["contraction0_0"]
    for text in ("Pipeline of contraction0", "tensor cores", "KiB of smem"):
        expect(tab.locator("#pipeline")).to_contain_text(text)
    assert tab.locator("#pipeline .task").count() >= 4


def test_every_view_shares_the_selection(show, planned):
    tab = show(planned)
    for mark in ("#roofline .point", "#timeline .wave", "#memory .column"):
        other = tab.locator(f"{mark}:not(.selected)").last
        name = re.match(r"\w+", other.text_content())[0]
        other.click()
        for selected in (".subject", ".card.selected", ".point.selected", ".wave.selected", ".column.selected"):
            expect(tab.locator(selected).first).to_contain_text(name)


def test_hostile_text_is_shown_and_runs_nothing(show, hostile):
    tab = show(hostile)
    expect(tab.locator("#source")).to_contain_text(HOSTILE)
    expect(tab.locator("#setting")).to_contain_text("<img src=x onerror=window.ran=1>.py")

    content = content_of(hostile)
    report, (kernel,), (call,) = content["report"], content["report"]["kernels"], content["report"]["calls"]
    report |= {"function": HOSTILE, "dims": {HOSTILE: 1}, "notes": [HOSTILE], "unit_name": HOSTILE}
    report["target"]["name"] = kernel["name"] = kernel["plan"] = call["op"] = HOSTILE
    call["scope"], content["code"] = [HOSTILE], dict.fromkeys(content["code"], HOSTILE)
    for page in (hostile, render(content)):
        tab = show(page)
        tab.locator(".op").click()
        tab.fill("#search", "script")
        expect(tab.locator("#matches")).to_contain_text(HOSTILE)
        assert tab.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert tab.locator("#code").text_content() == tab.locator("#title").text_content() == HOSTILE


def test_pages_in_a_notebook_keep_to_themselves(show, planned):
    tab = show(f'<!doctype html><meta charset="utf-8"><div style="width: 560px">{planned._repr_html_() * 2}</div>')
    first, second = (tab.frame_locator("iframe").nth(index) for index in range(2))
    before = second.locator(".subject").text_content()
    op(first, "softmax").click()
    expect(first.locator(".subject")).to_have_text("softmax")
    expect(second.locator(".subject")).to_have_text(before)
    assert first.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")
    assert tab.evaluate("[typeof report, document.querySelector('iframe').contentDocument]") == ["undefined", None]


def test_thirty_layers_are_folded_and_each_can_be_reached(show, smollm):
    page = tilefoundry.view(smollm, target="cuda", dims={"past": 0, "room": 256})
    tab = show(page)
    assert len(page) < 1_500_000 and len(content_of(page)["report"]["kernels"]) >= 200
    assert tab.locator(".kernel").count() < 30 and tab.locator("*").count() < 10_000
    expect(tab.locator("#setting")).to_contain_text("new = 128 (sample)")

    tab.locator(".cell", has_text="Open step 17:").click()
    expect(tab.locator("#details .chip")).to_have_text("step 17")
    expect(tab.locator(".card.selected")).to_be_in_viewport()
    tab.fill("#search", "silu step 29")
    tab.press("#search", "Enter")
    expect(tab.locator("#details .chip")).to_have_text("step 29")
    expect(tab.locator(".op.selected")).to_be_in_viewport()
    expect(tab.locator("#source")).to_contain_text("tf.silu(linear(h, gate))")
    expect(tab.locator("#code")).to_contain_text("__global__")

    hidden = tab.locator(".op").count()
    tab.click("#views")
    assert tab.locator(".op").count() > hidden
    width = tab.locator("#canvas > svg").bounding_box()["width"]
    tab.click("#zoom-out")
    assert tab.locator("#canvas > svg").bounding_box()["width"] < width


def test_a_long_program_with_no_functions_is_folded_too(show):
    def chain(x):
        for _ in range(60):
            x = x @ x
        return x

    tab = show(tilefoundry.view(program(chain, (16, 16)), target="cuda"))
    assert tab.locator(".kernel").count() == 24
    tab.locator(".cell").last.click()
    expect(tab.locator('[data-kernel="59"]')).to_be_attached()


def test_a_loop_shows_its_trips(show):
    tab = show(tilefoundry.view(decayed_sum, target="cuda"))
    tab.locator(".kernel .name", has_text="\N{MULTIPLICATION SIGN}7").first.click()
    expect(tab.locator("#cost")).to_contain_text("7 trips")


def test_a_program_with_no_kernels_says_so(show):
    tab = show(tilefoundry.view(program(lambda x: x + 1, (0, 4)), target="cuda"))
    expect(tab.locator("#graph")).to_contain_text("launches no kernels")
    expect(tab.locator(".subject")).to_have_text("add")


def test_unavailable_rates_are_said_to_be_so(show):
    content = content_of(page := tilefoundry.view(mlp, target="cpu:neon"))
    if not content["report"]["unavailable"]:
        pytest.skip("this host's own rates are known")
    tab = show(page)
    expect(tab.locator("#remarks")).to_contain_text("documents do not give")
    for panel in ("#totals", "#roofline", "#timeline", "#cost"):
        expect(tab.locator(panel)).to_contain_text("unavailable")
    assert not re.search("NaN|undefined|null", tab.locator("main").inner_text())


def test_a_partition_shows_every_edge_operation_and_total(show, divided):
    tab = show(tilefoundry.view(mlp, plan=divided))
    graph, edges = tab.locator("#partition-canvas"), divided.edges
    moved, fused = [each for each in edges if not each.is_aligned], [each for each in edges if each.is_fused]
    assert moved and fused
    counts = [graph.locator(each).count() for each in (".box", ".collective", ".edge.fused", ".edge.aligned")]
    assert counts == [len(divided.operations), len(moved), len(fused), len(edges) - len(moved) - len(fused)]
    assert graph.locator(".synthesised").count() == sum(each.is_synthesized for each in divided.operations)

    first, label = moved[0].collectives[0], graph.locator(".collective").first
    expect(label).to_contain_text(f"{first.kind} of {first.bytes / 1024:.3g} KiB at gpu")
    label.click()
    expect(graph.locator(".box.selected")).to_have_attribute("data-operation", str(first.destination))
    expect(tab.locator("#operation")).to_contain_text(label.locator("title").text_content().split("\n")[0])
    graph.locator(".box", has_text="matmul").first.click()
    expect(tab.locator("#partition-details .source")).to_contain_text("hidden = tf.relu(x @ up)")
    expect(tab.locator("#operation")).to_contain_text("axis 1 over gpu")

    share = divided.cost.exchange_cycles / divided.cost.total_cycles
    for text in (f"{divided.proof.objective_ns / 1000:.3g} µs", f"{share * 100:.3g}%", "of 256 KiB", "optimal"):
        expect(tab.locator("#partition-totals")).to_contain_text(text)
    expect(tab.locator("#partition-collectives")).to_contain_text(f"{first.kind}gpu")
    expect(tab.locator("#partition-links")).to_contain_text("gpu4450 GB/s")
    expect(tab.locator("#setting")).to_contain_text("tokens = 16 (typical)")
    assert not re.search("NaN|undefined|null|false", tab.locator("main").inner_text())


def test_a_partition_can_be_walked_by_keyboard(show, divided):
    tab = show(tilefoundry.view(mlp, plan=divided))
    tab.locator("#operations button").first.press("Enter")
    tab.get_by_label("The next operation").focus()
    for position in "12":
        tab.keyboard.press("Enter")
        expect(tab.locator(".box.selected")).to_have_attribute("data-operation", position)


def test_each_plan_has_a_tab_and_the_kernels_say_whose_figures_they_are(show):
    plans = schedule(mlp, topology=(Topology("gpu", 2), "cta", "thread"), target="cuda", dims={"tokens": 64}).plans
    tab = show(tilefoundry.view(mlp, plan=plans))
    tabs = tab.locator("#tabs button")
    expect(tabs).to_have_text(["Partition over gpu 2", re.compile("over cta"), "Kernels on one device"])
    for index, level in enumerate(("gpu", "cta")):
        tabs.nth(index).click()
        expect(tab.locator("#partition-memory")).to_contain_text(f"Memory per {level}")
        expect(tab.locator("#totals")).to_be_hidden()
    tabs.last.click()
    expect(tab.locator("#partition")).to_be_hidden()
    expect(tab.locator("#remarks")).to_contain_text("whole program on one device, not of the plan over gpu 2")
    expect(tab.locator("#pipeline .task").first).to_be_visible()
    expect(tab.locator(".card.selected")).to_be_in_viewport()

    tab = show(tilefoundry.view(mlp, plan=plans[1]))
    expect(tab.locator("#remarks")).not_to_contain_text("one device")


def test_a_partition_of_thirty_layers_is_folded(show, smollm):
    typical = {"new": 1, "past": 256, "room": 512}
    plan = schedule(smollm, topology=Topology("rank", 2), target="cpu", typical=typical).plan
    page = tilefoundry.view(smollm, plan=plan)
    tab = show(page)
    assert len(plan.operations) > 30 * 20 and len(page) < 2_000_000
    assert tab.locator(".box").count() < 70 and tab.locator("*").count() < 10_000

    tab.locator("#partition .cell", has_text="Open step 17:").click()
    expect(tab.locator("#partition-details .chip")).to_have_text("step 17")
    expect(tab.locator(".box.selected")).to_be_in_viewport()
    boxes = tab.locator("#partition-canvas").locator(".box, .collective, .folded")
    bounds = boxes.evaluate_all("all => all.map((each) => each.getBoundingClientRect().toJSON())")
    for a, b in itertools.combinations(bounds, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]

    tab.fill("#partition-search", "layer29.down")
    tab.press("#partition-search", "Enter")
    expect(tab.locator(".box.selected")).to_contain_text("layer29.down")
    expect(tab.locator("#partition .cell", has_text="Open logits 0:")).to_be_attached()
    tab.locator("#partition .cell", has_text="Open logits 0:").click()
    tab.locator("#partition-canvas .synthesised").first.click()
    expect(tab.locator("#operation")).to_contain_text("a synthesised move")


@pytest.mark.parametrize("function", [decayed_sum, program(lambda x: x, (4, 4)), program(lambda x: x + 1, (0, 4))])
def test_a_partition_with_a_loop_or_with_no_work_is_shown(show, function):
    tab = show(tilefoundry.view(function, plan=schedule(function, topology="cta", target="cuda").plan))
    for box in tab.locator("#partition-canvas .box").all():
        box.click()
        assert not re.search("NaN|undefined|null|false", tab.locator("main").inner_text())
