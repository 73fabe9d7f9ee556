"""What the player shows, and its controls, in a real browser."""

import numpy as np
import pytest
import toy_envs
from browsing import at_step, numbers, pixels, seek
from playwright.sync_api import expect
from support import toy

import visualizer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def played():
    return visualizer.load("demo").rollout(2, record=True, html=True)


@pytest.fixture
def page(visit, played):
    return at_step(visit(played.folder / "replay.html"), 0)


def assert_shows(pane, episode, step):
    assert (pixels(pane.locator(".board")) == episode.frames[step]).all()
    earned = episode.table.query(f"step < {step}").groupby("agent")["reward"].sum()
    assert numbers(pane.locator(".agent .return")) == earned.tolist()


def test_any_step_shows_what_was_recorded(page, played):
    for step in (412, 1, 1000, 128):
        assert_shows(seek(page, step), played.episodes[0], step)


def test_the_chosen_agents_view_action_probabilities_and_value(page, played):
    page.locator(".agent").nth(3).click()
    seek(page, 412)
    episode = played.episodes[0]
    row = episode.table.set_index(["step", "agent"]).loc[412, "agent-3"]
    assert page.inner_text(".inspector .name") == "agent-3"
    assert (
        page.inner_text("dd.action")
        == episode._data.appearance["agent-3"].action_names[row["action"]]
    )
    assert numbers(page.locator(".percent")) == pytest.approx(
        100 * row.filter(like="probability").astype(float), abs=0.11
    )
    assert numbers(page.locator("dd.value")) == pytest.approx([row["value"]], abs=0.01)
    views = np.concatenate(
        [block.tracks["agent-3"]["view"] for block in episode._data.blocks() if block.tracks]
    )
    assert (pixels(page.locator(".view")) == views[412]).all()


def test_q_values_are_shown_in_place_of_probabilities(visit, shared):
    run = visualizer.load(shared / "harvest_paper/qmix_result")
    result = run.rollout(horizon=20, record=True, html=True)
    page = at_step(visit(result.folder / "replay.html"), 0)
    page.locator(".agent").nth(2).click()
    seek(page, 11)
    row = result.episodes[0].table.set_index(["step", "agent"]).loc[11, "agent-2"]
    shown = [
        float(text[2:].replace("\u2212", "-"))
        for text in page.locator(".percent").all_inner_texts()
    ]
    assert shown == pytest.approx(row.filter(regex=r"^q_\d").astype(float).tolist(), abs=0.01)


def test_keys(page, played):
    for key, step in [
        ("ArrowRight", 1),
        ("Shift+ArrowRight", 11),
        ("ArrowLeft", 10),
        ("End", 1000),
        ("Home", 0),
    ]:
        page.keyboard.press(key)
        at_step(page, step)
    page.keyboard.press("ArrowUp")
    expect(page.locator(".inspector .name")).to_have_text("agent-4")
    seek(page, 300).keyboard.press("]")
    expect(page.locator("#player")).to_have_attribute("data-scene", "1")
    assert_shows(page, played.episodes[1], 300)


def test_it_plays_to_the_end_and_stops(page):
    seek(page, 980).keyboard.press("+")
    expect(page.locator("#speed")).to_have_value("2")
    page.keyboard.press("Space")
    at_step(page, 1000)
    expect(page.locator("#play")).to_have_attribute("aria-pressed", "false")


def test_a_click_on_the_chart_seeks_to_its_place(page):
    chart = page.locator(".chart")
    chart.click(position={"x": chart.bounding_box()["width"] / 2, "y": 40})
    expect(page.locator("#player")).not_to_have_attribute("data-step", "0")
    assert 400 < int(page.inner_text("#step")) < 520
    box, cursor = chart.bounding_box(), page.locator(".cursor").bounding_box()
    assert cursor["x"] == pytest.approx(box["x"] + box["width"] / 2, abs=3)


def test_light_and_dark(page):
    def brightness():
        return page.evaluate(
            "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
        )

    assert brightness() > 200
    page.click("#theme")
    assert brightness() < 60


def test_a_long_episode_is_a_small_file(played):
    assert played.episodes[0].save("one.html").stat().st_size < 2e6


def test_any_text_stays_text(visit, command):
    names = ["</script><b>bold</b>", "<!-- <script>", "\"'&amp;\u2028", "__proto__", "/* script */"]
    command(*toy("Painted", agents=names, info={"<i>x</i>": 1}), "--html", "--save-dir", "out")
    page = at_step(visit("out/replay.html"), 0)
    assert page.locator(".agent .name").all_text_contents() == names
    assert "<i>x</i>" in page.locator(".facts dt").all_text_contents()


@pytest.mark.parametrize("env", [toy_envs.Solo, toy_envs.Traffic])
def test_an_env_that_gives_less(visit, env):
    page = seek(visit(visualizer.load(env=env).rollout().episodes[0].save("page.html")), 2)
    expect(page.locator(".no-picture")).to_be_visible()
    expect(page.locator(".view")).to_be_hidden()


def test_action_names_count_from_the_spaces_start(visit):
    episode = visualizer.load(env=toy_envs.FromOne).rollout().episodes[0]
    page = visit(episode.save("page.html"))
    for step, action in enumerate(episode.table.query("agent == 'a'")["action"]):
        assert seek(page, step).inner_text("dd.action") == ["left", "NOOP", "right"][action - 1]


def test_side_by_side(visit, command):
    command("demo", "--horizon", 40, "--record", "--save-dir", "all")
    command("demo", "--horizon", 25, "--record", "--without", "agent-0", "--save-dir", "fewer")
    command("replay", "all", "fewer", "--save-dir", "both")
    panes = seek(visit("both/replay.html"), 30).locator(".pane")
    assert_shows(panes.first, visualizer.open("all").episodes[0], 30)
    assert_shows(panes.last, visualizer.open("fewer").episodes[0], 25)
    assert panes.last.locator(".agent .policy").first.inner_text() == "idle"
