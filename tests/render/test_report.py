"""The report: its page in a real browser, and its tables for LaTeX."""

import shutil
from pathlib import Path

import pytest
import toy_envs
from browsing import at_step, seek
from playwright.sync_api import expect
from support import FIXTURES, modules_imported_by, run_file

import visualizer

NASTY = "<b>50% & $x_1$ #{a}~\\ --"


@pytest.fixture
def folders(tmp_path):
    (bot := tmp_path / "bots/bot.py").parent.mkdir()
    bot.write_text("def act(observation, rng): return int(rng.integers(2, 4))")
    painted = type("Painted", (toy_envs.Attentive, toy_envs.Painted), {})
    env = {"env": painted, "env_config": {"agents": [NASTY, "b"], "data": str(bot)}}
    visualizer.evaluate([f"{bot}:act", "random"], 8, save_dir="scores", **env)
    run = visualizer.load(policy_map={"b": f"{bot}:act"}, **env)
    run.rollout(2, record=True, series=True, save_dir="played")
    run.shapley(2, save_dir="played", overwrite=True)
    return ["scores", "played"]


@pytest.mark.slow
def test_the_page_has_each_result_and_fits_a_phone(visit, folders, tmp_path):
    path = visualizer.report(folders, title=NASTY)
    assert tmp_path.name not in path.read_text() + path.with_name("tables.tex").read_text()
    page = visit(path, viewport={"width": 360, "height": 700})
    assert page.title() == page.inner_text("h1") == NASTY
    titles = [text.split()[0] for text in page.locator("h2").all_inner_texts()]
    assert titles == ["Evaluation", "Episodes", "Contributions"]
    expect(page.locator(".finding").first).to_contain_text("bot.py:act scored best")
    expect(page.locator(".finding").nth(1)).to_contain_text("bot.py:act earns")
    expect(page.locator("dl").first).to_contain_text("8, with seeds 0 to 7")
    assert NASTY in page.locator("td").all_inner_texts()
    assert all(page.locator("img").evaluate_all("all => all.map((each) => each.naturalWidth)"))
    assert page.locator("img").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "bot.py:act is a hand-written rule. random is play at" in page.inner_text(".terms")
    assert page.locator("td").evaluate_all(
        "all => all.every((e) => e.getBoundingClientRect().right < 360)"
    )
    at_step(seek(page.frame_locator("iframe"), 3), 3)
    page.emulate_media(media="print")
    expect(page.locator("iframe")).to_be_hidden()
    expect(page.locator(".summary").first).to_have_css("break-inside", "avoid")


def test_text_stays_text_in_latex(folders):
    text = visualizer.report("played").with_name("tables.tex").read_text()
    escaped = r"\ensuremath{<}b\ensuremath{>}50\% \& \$x\_1\$ \#\{a\}{\textasciitilde}"
    assert escaped + r"{\textbackslash} -{}- &" in text
    assert text.count(r"\toprule") == text.count(r"\end{table}") >= 3


def test_one_folder_gets_its_report_and_keeps_it_from_being_replaced(command, folders):
    command("report", "scores")
    assert {"report.html", "tables.tex"} < set(run_file("scores")["files"])
    Path("scores/tables.tex").write_text("edited")
    command.refuses("report", "scores", saying="--overwrite")
    assert Path("scores/tables.tex").read_text() == "edited"
    command.refuses("report", ".", saying=["holds no result", "played"])
    command.refuses("report", "missing", saying="does not exist")


@pytest.mark.slow
def test_folders_of_every_release_need_no_ray_or_torch():
    stored = [each.parent for each in sorted(FIXTURES.glob("re*_v*/**/run.json"))]
    shutil.copy(FIXTURES / "recording_v1/episode_000.npz", "alone.npz")
    imported = modules_imported_by("report", *stored, "alone.npz", "--save-dir", "out")
    assert not imported & {"ray", "torch"}
    page = Path("out/report.html").read_text()
    assert page.count('<section id="result') == len(stored) + 1 > 15
    assert "This run is incomplete" in page
