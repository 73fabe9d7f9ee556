"""The player is true for envs that are nothing like Harvest."""

import html
import sys
from pathlib import Path

import pytest
import toy_envs
from browsing import at_step, numbers, pixels, seek
from playwright.sync_api import expect

import visualizer

pytestmark = pytest.mark.slow
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
BOXES = "parts => parts.map((part) => part.getBoundingClientRect().toJSON())"
# Notes each text that is drawn on a canvas, with where its left edge falls.
LABELS = """
window.labels = [];
const usual = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  labels.push([text, x - this.measureText(text).width]);
  usual.call(this, text, x, y);
};
dispatchEvent(new Event("resize"));
labels
"""


@pytest.fixture
def awkward(shared, visit):
    def open_page(name, fragment="", seed=0):
        sys.path.insert(0, str(shared / "awkward_envs"))
        episode = visualizer.load(env=f"for_the_player:{name}").rollout(1, seed).episodes[0]
        return at_step(visit(episode.save("page.html"), fragment), 0)

    return open_page


@pytest.fixture(scope="module")
def crowd():
    run = visualizer.load(env="harvest", env_config={"num_agents": 20})
    return run.rollout(2, horizon=300, html=True)


def actions(page, steps):
    return [seek(page, step).inner_text("dd.action") for step in steps]


def test_who_is_in_the_env(awkward):
    assert actions(awkward("Table", "#agent=west"), [0, 2]) == ["waiting"] * 2
    shown = actions(awkward("late", "#agent=carol"), [0, 5, 6])
    assert shown[:2] == ["not yet joined"] * 2
    assert shown[2] in ("rest", "work", "steal")


def test_a_reward_that_arrives_while_waiting_is_explained(awkward):
    page = seek(awkward("Table"), 4)
    assert "after its turn at step 0" in page.inner_text(".late-reward")
    assert seek(page, 5).inner_text(".late-reward") == ""


def test_wide_observations_are_counted_and_grids_are_channels(awkward):
    page = awkward("Wide")
    assert page.inner_text(".observed summary") == "It observes 200 numbers"
    assert numbers(page.locator(".observation dd")) == list(range(200))
    page.locator(".agent").nth(1).click()
    channels = seek(page, 3).locator(".channel")
    lit = [(pixels(each)[..., 0] > 200).nonzero() for each in channels.all()]
    assert [list(zip(*each, strict=True)) for each in lit] == [[(2, 2)], [(3, 1)], []]
    page.locator(".agent").nth(2).click()
    expect(page.locator(".grid summary")).to_contain_text("map: a grid of 40")


def test_what_is_too_large_is_named(visit):
    class Camera(toy_envs.Counter):
        observation_space = toy_envs.Box(0, 255, (300, 300, 3), "uint8")

    page = at_step(visit(visualizer.load(env=Camera).rollout().episodes[0].save("page.html")), 0)
    assert "300 x 300 x 3 numbers" in page.inner_text(".left-out")


def test_long_axis_labels_are_whole_and_every_kind_of_event_is_there(awkward):
    page = awkward("Wide")
    lefts = dict(page.evaluate(LABELS))
    assert "-1000000" in lefts
    assert min(lefts.values()) >= 0
    assert all(f"event_{k}" in page.inner_text(".events") for k in range(8))
    page.get_by_title("Go to the next event_7").click()
    assert at_step(page, 30).inner_text(".inspector .name").startswith("trader")


def test_nan_is_not_shown_as_missing(awkward):
    page = awkward("Odd", "#agent=日本語", seed=2)
    assert [seek(page, step).inner_text("dd.reward") for step in (0, 4)] == ["\u2013", "NaN"]


def test_the_last_step_has_its_observation(visit, crowd):
    page = seek(visit(crowd.folder / "replay.html"), 300)
    final = list(crowd.episodes[0]._data.blocks())[-1].finals["agent-0"]["view"][0]
    assert final.any()
    assert (pixels(page.locator(".view")) == final).all()
    page = visit(visualizer.load(env=toy_envs.Counter).rollout().episodes[0].save("page.html"))
    assert numbers(seek(page, 5).locator(".observation dd")) == [5, 0]


def test_series_stand_in_for_the_picture_and_can_be_picked(visit):
    page = visit(visualizer.load(env=toy_envs.Factory).rollout().episodes[0].save("page.html"))
    seek(page, 2).locator(".plot-head select").first.select_option("info.common.demand")
    expect(page.locator(".now-value").first).to_have_text("30")
    plot, cursor = (page.locator(each).first.bounding_box() for each in (".plot", ".plot .cursor"))
    assert cursor["x"] - plot["x"] == pytest.approx(36 + 0.4 * (plot["width"] - 50), abs=2)
    page.click(".add")
    expect(page.locator(".plot")).to_have_count(5)
    page.get_by_title("a: event =stock-out at step 1").click()
    assert "=stock-out" in at_step(page, 1).inner_text(".event-now")
    assert "=stock-out" in seek(page, 2).inner_text(".last")


def test_series_show_beside_a_picture_on_request(visit, crowd):
    page = at_step(visit(crowd.folder / "replay.html"), 0)
    expect(page.locator(".series")).to_be_hidden()
    page.click("#plots")
    expect(page.locator(".plot").first).to_be_visible()
    expect(page.locator(".board")).to_be_visible()


def test_only_the_chosen_agents_marks_show_with_next_and_previous(visit, crowd):
    page = at_step(visit(crowd.folder / "replay.html", "#agent=agent-7"), 0)
    titles = page.locator(".mark").evaluate_all("marks => marks.map((mark) => mark.title)")
    assert {title.partition(":")[0] for title in titles} == {"agent-7"}
    boxes = page.locator(".mark").evaluate_all(BOXES)
    assert all(box["width"] >= 8 and box["height"] >= 16 for box in boxes)
    table = crowd.episodes[0].table.query("agent == 'agent-7'")
    tags = table.query("info_tagged == 1 and step > 0")
    for which, place in (("Next", 0), ("Next", 1), ("Previous", 0)):
        page.get_by_title(f"{which} tagged").click()
        at_step(page, tags["step"].iloc[place])
    assert tags["info_tagged_by"].iloc[0] in page.inner_text(".event-now")
    seek(page, 0).keyboard.press("n")
    at_step(page, table.query("info_tagged + info_fired > 0 and step > 0")["step"].iloc[0])


@pytest.mark.parametrize("menu", ["#episode", "#speed"])
def test_the_keys_work_after_a_choice_in_a_menu(visit, crowd, menu):
    page = at_step(visit(crowd.folder / "replay.html"), 0)
    page.dispatch_event(menu, "pointerdown")
    page.focus(menu)
    page.select_option(menu, "1")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".inspector .name")).to_have_text("agent-1")
    page.focus(menu)
    page.keyboard.press("ArrowRight")
    assert at_step(page, 1).input_value(menu) == "1"


def test_agents_and_marks_are_near_the_board_on_any_screen(visit, crowd):
    page = at_step(visit(crowd.folder / "replay.html", **LAPTOP), 0)
    assert all(box["bottom"] < 800 for box in page.locator(".roster, .marks").evaluate_all(BOXES))
    page = seek(visit(crowd.folder / "replay.html", viewport={"width": 320, "height": 640}), 300)
    board, roster, counter, speed = (
        page.locator(each).evaluate_all(BOXES)[0]
        for each in (".board", ".roster", ".counter", "#speed")
    )
    assert roster["top"] - board["bottom"] < 200
    assert counter["right"] <= speed["left"] or counter["bottom"] <= speed["top"]
    assert page.locator(".counter").evaluate("part => part.scrollWidth <= part.clientWidth")


def alarms(every):
    class Alarms(toy_envs.Painted):
        def step(self, actions):
            return *super().step(actions)[:4], {"a": {"alarm": every and self.time % every == 0}}

    return visualizer.load(env=Alarms, env_config={"length": 40})


@pytest.mark.parametrize(("other", "counts"), [(2, [5, 20]), (0, [5, 0])])
def test_both_sides_have_the_same_events_and_the_same_scale(visit, other, counts):
    sides = [alarms(every).rollout().episodes[0] for every in (8, other)]
    page = at_step(visit(visualizer.compare(*sides).save("both.html"), **LAPTOP), 0)
    assert [pane.locator(".mark").count() for pane in page.locator(".pane").all()] == counts
    first, second = page.locator(".chart").evaluate_all(BOXES)
    assert (first["top"], first["height"]) == (second["top"], second["height"])


def test_labels_show_differing_seeds_and_lists_can_be_compared(visit):
    episodes = alarms(8).rollout(4).episodes
    comparison = visualizer.compare(list(episodes[:2]), episodes[2:], labels=["old", "new"])
    page = at_step(visit(comparison.save("both.html")), 0)
    assert page.locator(".label span").all_inner_texts() == ["old · seed 0", "new · seed 2"]
    assert page.locator("#episode option").count() == 2
    with pytest.raises(visualizer.UserError, match="not a list of one episode or more"):
        visualizer.compare([], episodes)


def test_automatic_labels_are_short_and_hold_no_absolute_path(visit, tmp_path):
    (bot := tmp_path / "my bots/bot.py").parent.mkdir()
    bot.write_text("def act(observation): return 1")
    config = {"data": str(tmp_path / "prices.csv")} | {f"setting_{k}": k for k in range(9)}
    painted = type("Painted", (toy_envs.Attentive, toy_envs.Painted), {})
    first = visualizer.load(f"{bot}:act", env=painted, env_config=config)
    second = visualizer.load(env=painted, policy_map={"a": f"{bot}:act"})
    path = visualizer.compare(first.rollout(), second.rollout()).save("both.html")
    assert tmp_path.name not in path.read_text()
    labels = at_step(visit(path), 0).locator(".label span").all_inner_texts()
    assert "bot.py:act" in labels[0]
    assert max(map(len, labels)) < 110


def test_in_a_notebook_cards_have_their_label_and_the_scrubber_has_room(visit):
    episodes = alarms(8).rollout(2).episodes
    shown = visualizer.compare(*episodes)._repr_html_() + episodes[0]._repr_html_()
    Path("page.html").write_text(f'<div style="width:760px">{shown}</div>', "utf-8")
    page = visit("page.html")
    both, one = (at_step(page.frame_locator("iframe").nth(k), 0) for k in (0, 1))
    style = both.locator(".roster").last.evaluate(
        "card => ['display', 'content'].map((key) => getComputedStyle(card, '::before')[key])"
    )
    assert style == ["block", '"seed 1"']
    assert one.locator("#scrubber").bounding_box()["width"] > 300
    assert html.escape("“Sanitize HTML output” unticked") in shown
