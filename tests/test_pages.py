"""The HTML report in a real browser, and the Markdown one."""

import contextlib
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from loadprof.messages import printable
from loadprof.report.colours import STAGE_COLOURS
from loadprof.report.page.markdown import render_markdown
from loadprof.report.page.sheet import Cells, Row, Sheet

SAVED = Path(__file__).parent / "saved" / "format-1"
MARKUP = "<img src=x onerror=window.attacked=1>"
SECRETS = ["--hf-token", "hunter2", "https://me:hunter2@example.com/a?X-Amz-Signature=hunter2"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@contextlib.contextmanager
def opened(browser, path, width=1280, height=720, scheme="light"):
    """Fails on any complaint in the console, any request, and anything wider than the window."""
    page, events = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    if page.query_selector("figure"):
        page.wait_for_selector(".drawn")
    yield page
    assert events == [path.as_uri()]
    assert page.evaluate("[document.documentElement.scrollWidth, window.attacked]") == [width, None]
    assert page.locator(".chart").count() == page.locator(".chart:has(.main-svg .trace)").count()
    page.close()


@pytest.fixture(scope="module")
def hostile(module_shell):
    return module_shell.job("hostile.py", *SECRETS, f"</title>{MARKUP}")


@pytest.mark.parametrize(("width", "height", "scheme"), [(1280, 720, "light"), (390, 844, "dark")])
def test_the_verdict_and_the_first_fix_are_on_the_first_screen(browser, hostile, width, height, scheme):
    with opened(browser, hostile.run / "report.html", width, height, scheme) as page:
        assert page.inner_text("h1") == hostile.report["verdict"]
        fix = page.locator(".finding p").nth(2)
        assert hostile.report["findings"][0]["fix"].replace("`", "") in fix.inner_text()
        assert fix.bounding_box()["y"] + fix.bounding_box()["height"] < height
        paper = page.evaluate("getComputedStyle(document.querySelector('.loadprof')).backgroundColor")
        assert (int(paper[4:].split(",")[0]) < 128) == (scheme == "dark")


def test_only_sections_with_data_are_shown(browser, hostile):
    with opened(browser, hostile.run / "report.html") as page:
        assert page.locator("h2").all_inner_texts() == [
            *("Where a sample's time goes", "Your hottest lines", "Rate and wait over time", "Timeline"),
            *("Slowest samples", "What if there were other workers?", "The loader and its processes", "Notes"),
        ]
        assert STAGE_COLOURS["augment"] in page.locator("tr.stage", has_text="augment").inner_html()


def test_the_timeline_ties_a_stall_to_its_batch_and_zooms(browser, hostile):
    with opened(browser, hostile.run / "report.html") as page:
        chart = page.locator("figure:has(nav) .chart")
        assert chart.locator(".ytick").all_text_contents() == ["loop", "worker 0", "worker 1"]
        stall = chart.evaluate("chart => chart.data.find(trace => trace.name.includes('stall'))")
        assert stall["y"][:8] == [0, 0, 0, None, 2, 2, 2, None]  # Sample 300 is in batch 37, and so worker 1's.
        assert "with sample 300 &lt;img" in stall["hovertext"][4]

        def seconds():
            return chart.evaluate("chart => chart.layout.xaxis.range[1] - chart.layout.xaxis.range[0]")

        page.click("text=Longest stall")
        assert seconds() == pytest.approx(4 * (stall["x"][2] - stall["x"][0]), rel=0.01)
        box, before = chart.locator(".nsewdrag").first.bounding_box(), seconds()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.85)
        page.wait_for_selector(".hovertext")
        assert MARKUP in page.locator(".hovertext").first.text_content()
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + box["height"] * 0.85, steps=5)
        page.mouse.up()
        page.wait_for_timeout(300)
        assert seconds() == pytest.approx(before / 4, rel=0.1)


def test_the_users_text_stays_text_and_secrets_stay_out(browser, hostile, module_shell):
    with opened(browser, hostile.run / "report.html") as page:
        text = page.inner_text("body")
        assert page.locator("img").count() == 0
    for part in (f"</script>{MARKUP}", "</script><!-- %{x}/file.bin", "# </script><script>window", f"</title>{MARKUP}"):
        assert part in text
    assert module_shell.loadprof("report", hostile.run, "-o", hostile.run / "Summary.MD").out == ""
    page = MARKDOWN.render((hostile.run / "Summary.MD").read_text())
    assert ("<table>" in page, "<img" in page, "<script" in page, "<a " in page) == (True, False, False, False)
    assert not any(b"hunter2" in path.read_bytes() for path in hostile.run.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("verb", "text", "charts"),
    [
        ("run", "Ranks side by side", 4),
        ("attach", "Flame graph", 1),
        ("lines", "def __getitem__", 0),
        ("calls", "The costliest function", 0),
        ("trace", "The trace has", 0),
        ("sweep", "Each point", 1),
        ("placement", "Each number of operations", 1),
        ("tune", "The fix", 1),
        ("compare", "stages, ms/sample", 1),
    ],
)
def test_every_verb_has_a_page_in_both_formats(browser, shell, verb, text, charts):
    saved = shutil.copytree(SAVED / ("run" if verb == "compare" else verb), shell.folder / "saved")
    for name in ("out/page.html", "out/page.md"):
        result = shell.loadprof(*(["compare", saved, saved] if verb == "compare" else ["report", saved]), "-o", name)
        assert (result.status, result.out, result.err) == (0, "", "")
    with opened(browser, shell.folder / "out/page.html", width=390) as page:
        assert (text in page.inner_text("body"), page.locator(".chart").count()) == (True, charts)
        verdict = page.inner_text("h1")
    assert verdict[:12] in (shell.folder / "out/page.md").read_text()


def test_a_job_that_failed_before_its_first_batch_has_a_page(browser, shell):
    with opened(browser, shell.job("broken.py", "unpicklable").run / "report.html") as page:
        assert "cannot be pickled" in page.inner_text(".finding")


@given(st.text("ab1 \\`*_[]()<>&~#$|!@:/.-+=\n", min_size=1, max_size=12))
def test_markdown_shows_any_name_as_it_is(name):
    sheet = Sheet("run", None, None)
    sheet.line("headline")
    sheet.add(Cells(["name", "other"], [True, True], [Row([name, "end"], "")]))
    cell, end = [token.children for token in MARKDOWN.parse(render_markdown(sheet)) if token.type == "inline"][-2:]
    assert {token.type for token in cell} <= {"text", "code_inline"}
    assert ("".join(token.content for token in cell), end[0].content) == (printable(name).strip(), "end")
