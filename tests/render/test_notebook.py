"""Results in a notebook."""

import re
from pathlib import Path

import nbformat
import pytest
import toy_envs
from browsing import at_step, seek
from nbclient import NotebookClient
from playwright.sync_api import expect
from support import ROOT

import visualizer

pytestmark = pytest.mark.slow

# Stands in for Jupyter, which listens on the document for keys that are pressed in a cell.
CELL = """<div class="jp-Cell" tabindex="0">%s</div><script>
const heard = [];
document.addEventListener("keydown", (event) => {
  heard.push([event.target.className, event.keyCode, event.ctrlKey, event.shiftKey]);
  event.preventDefault();
});</script>"""


def test_the_example_runs_without_ipywidgets_and_its_players_keep_apart(visit):
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", as_version=4)
    notebook.cells.insert(
        0, nbformat.v4.new_code_cell("import sys; sys.modules['ipywidgets'] = None")
    )
    NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [each.text for each in outputs if each.get("name") == "stderr"] == []
    pieces = (each.get("data", {}).get("text/html", "") for each in outputs)
    Path("page.html").write_text("".join(pieces), "utf-8")
    page = visit("page.html")
    first, second = (page.frame_locator("iframe").nth(number) for number in (0, 1))
    seek(first, 50)
    at_step(seek(second, 7), 7)
    at_step(first, 50)
    assert page.locator("img[alt=Chart]").count() == 2
    assert any("320/320" in each.get("text", "") for each in outputs)


def test_a_still_and_a_hint_show_until_the_player_runs(visit):
    shown = visualizer.load(env=toy_envs.Painted).rollout().episodes[0]._repr_html_()
    Path("trusted.html").write_text(shown, "utf-8")
    Path("untrusted.html").write_text(
        re.sub("<iframe.*</iframe>", "", shown, flags=re.DOTALL), "utf-8"
    )
    page = visit("untrusted.html")
    assert page.locator("img").evaluate("image => image.naturalWidth") == 440
    expect(page.get_by_text("trust this notebook")).to_be_visible()
    page = visit("trusted.html")
    at_step(page.frame_locator("iframe"), 0)
    expect(page.locator(".player-still")).to_have_count(0)


@pytest.mark.parametrize(
    ("keys", "heard"), [("Control+s", [83, True, False]), ("Shift+Enter", [13, False, True])]
)
def test_the_notebooks_shortcuts_get_through(visit, keys, heard):
    shown = visualizer.load(env=toy_envs.Painted).rollout().episodes[0]._repr_html_()
    Path("page.html").write_text(CELL % shown, "utf-8")
    page = visit("page.html")
    player = at_step(page.frame_locator("iframe"), 0)
    player.locator(".board").click()
    page.keyboard.press("ArrowRight")
    at_step(player, 1)
    page.keyboard.press(keys)
    assert page.evaluate("heard") == [["jp-Cell", *heard]]


def test_a_result_without_recordings_says_how_to_get_the_player():
    result = visualizer.load(env=toy_envs.Painted).rollout(save_dir="out")
    assert all("record=True" in each._repr_html_() for each in (result, visualizer.open("out")))
