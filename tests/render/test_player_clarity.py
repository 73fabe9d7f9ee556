"""The player never misleads: about time, colours, names, addresses, phones or sides."""

import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from browsing import address, at_step, numbers, pixels, seek
from gymnasium.spaces import Box, Dict
from marionette_driver import Wait
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect

import visualizer

pytestmark = pytest.mark.slow
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
BOXES = "parts => parts.map((part) => part.getBoundingClientRect().toJSON())"
IS_CUT = "parts => parts.some((part) => part.scrollWidth > part.clientWidth + 1)"


@pytest.fixture(scope="module")
def cleanup():
    return visualizer.load(env="cleanup").rollout(3, horizon=200, html=True)


def page_of(visit, env, env_config=None, **device):
    episode = visualizer.load(env=env, env_config=env_config).rollout(horizon=20).episodes[0]
    return at_step(visit(episode.save("page.html"), **device), 0), episode


def facts(page, section):
    return dict(
        zip(
            *(page.locator(f"{section} .facts {tag}").all_inner_texts() for tag in ("dt", "dd")),
            strict=True,
        )
    )


def test_a_mark_leads_to_the_beam_its_victim_and_the_loss(visit, cleanup):
    page, episode = at_step(visit(cleanup.folder / "replay.html"), 0), cleanup.episodes[0]
    hit = episode.table.query("info_tagged == 1").iloc[0]
    page.locator(".agent", has_text=hit["agent"]).click()
    cause = f"tagged by {hit['info_tagged_by']}"
    page.get_by_title(f"{hit['agent']}: {cause} at step {hit['step']}").click()
    assert cause in at_step(page, hit["step"]).inner_text(".event-now")
    page.keyboard.press("ArrowRight")
    at_step(page, hit["step"] + 1)
    assert page.inner_text(".inspector .name") == hit["agent"]
    assert facts(page, ".last")["tagged"] == "1"
    assert float(facts(page, ".last")["reward"]) == hit["reward"] <= -49
    assert (pixels(page.locator(".board")) == (255, 255, 0)).all(axis=2).any()
    assert list(facts(page, ".next")) == ["action"]


def test_no_mark_hides_another(visit, cleanup):
    page = at_step(visit(cleanup.folder / "replay.html"), 0)
    boxes = page.locator(".mark").evaluate_all(BOXES)
    assert len(boxes) > 20
    for a, b in combinations(boxes, 2):
        assert abs(a["x"] - b["x"]) >= a["width"] - 0.1 or abs(a["y"] - b["y"]) >= a["height"]


def test_the_teams_return_so_far_stands_apart_from_the_whole_episodes(visit, cleanup):
    page, table = seek(visit(cleanup.folder / "replay.html"), 60), cleanup.episodes[0].table
    assert numbers(page.locator(".team b")) == [table.query("step < 60")["reward"].sum()]
    assert page.inner_text(".metrics h3") == "The whole episode, after all 200 steps"
    shown = dict(
        zip(
            page.locator(".metrics dt").all_inner_texts(),
            numbers(page.locator(".metrics dd")),
            strict=True,
        )
    )
    assert next(iter(shown.items())) == ("tagged (sum)", table["info_tagged"].sum())
    assert shown["collective return"] == table["reward"].sum()


def test_swatches_have_the_pictures_colours_or_are_none(visit):
    from mpe2 import simple_tag_v4

    page, episode = page_of(visit, simple_tag_v4.parallel_env)
    for index in (0, 3):
        page.locator(".agent").nth(index).click()
        seek(page, index + 1)  # The ring has moved once the step is drawn.
        ring, board = (page.locator(each).bounding_box() for each in (".ring", ".board"))
        row, column = (
            int(700 * (ring[start] + ring[side] / 2 - board[start]) / board[side])
            for start, side in (("y", "height"), ("x", "width"))
        )
        drawn = tuple(episode.frames[index + 1][row, column].tolist())
        expect(page.locator(".agent .swatch").nth(index)).to_have_css(
            "background-color", f"rgb{drawn}"
        )
    expect(page.locator(".own-colors")).to_be_hidden()

    page, _ = page_of(visit, toy_envs.Painted)
    expect(page.locator(".swatch")).to_have_count(0)
    expect(page.locator(".own-colors")).to_be_visible()


def test_long_names_wrap_and_leave_the_values_in_view(visit):
    class Seeing(toy_envs.Painted):
        observation_space = Box(0, 255, (4, 4, 3), np.uint8)

        def observe(self):
            return dict.fromkeys(self.possible_agents, np.zeros((4, 4, 3), np.uint8))

        def step(self, actions):
            rare = {"a_rare_event_whose_name_ends_in_left": self.time == 2}
            return *super().step(actions)[:4], dict.fromkeys(
                actions, rare | {"episode_frame_number" * 2: 1234}
            )

    names = [f"a_very_long_name_of_an_agent_in_the_blue_team_number_{i}" for i in range(2)]
    page = seek(page_of(visit, Seeing, {"agents": names})[0], 3)
    assert not page.locator(".facts dt, .facts dd, .who, .inspector h3, .event-name").evaluate_all(
        IS_CUT
    )
    assert all(box["width"] > 5 for box in page.locator(".facts dd").evaluate_all(BOXES))
    assert "1234" in facts(page, ".last").values()
    assert page.inner_text(".event-name").startswith("a_rare_event_whose_name_ends_in_left")


def test_the_address_holds_the_moment_and_back_returns_to_it(visit, cleanup):
    page = seek(visit(cleanup.folder / "replay.html"), 40)
    page.select_option("#episode", "2")
    page.locator(".agent").nth(3).click()
    page.wait_for_url("**/*#episode=2&step=40&agent=agent-3")
    Path("other.html").write_text("elsewhere")
    page.goto(address("other.html"))
    page.go_back()
    at_step(page, 40)
    assert (page.input_value("#episode"), page.inner_text(".inspector .name")) == ("2", "agent-3")
    assert (pixels(page.locator(".board")) == cleanup.episodes[2].frames[40]).all()
    page.evaluate("location.hash = 'episode=1&step=7'")
    assert at_step(page, 7).input_value("#episode") == "1"
    at_step(visit(cleanup.folder / "replay.html", "#episode=9&step=x&agent=%3Cb%3E"), 0)


def test_a_long_list_of_agents_says_so_and_follows_the_keys(visit):
    page, episode = page_of(visit, "harvest", {"num_agents": 20})
    expect(page.locator(".more")).to_contain_text("more below")
    page.keyboard.press("ArrowUp")
    seek(page, 1)
    expect(page.locator(".more")).to_contain_text("more above")
    row, box = page.locator(".agent").last.bounding_box(), page.locator(".agents").bounding_box()
    assert box["y"] <= row["y"] <= box["y"] + box["height"] - row["height"] + 1
    x, y = episode.positions.query("step == 1 and agent == 'agent-19'")[["x", "y"]].iloc[0]
    ring, board = (page.locator(each).bounding_box() for each in (".ring", ".board"))
    cell = board["width"] / 38
    assert ring["x"] + ring["width"] / 2 == pytest.approx(board["x"] + (x + 0.5) * cell, abs=1)
    assert ring["y"] + ring["height"] / 2 == pytest.approx(board["y"] + (y + 0.5) * cell, abs=1)


def test_on_a_phone(visit, cleanup):
    page = at_step(visit(cleanup.folder / "replay.html", **PHONE), 0)
    assert not page.locator("html, #title").evaluate_all(IS_CUT)
    assert page.locator("#scrubber").bounding_box()["width"] > 300
    # The tap comes first, because a tap after a swipe may only stop the scrolling.
    page.locator(".chart").tap()
    expect(page.locator("#player")).not_to_have_attribute("data-step", "0")
    tapped = page.input_value("#scrubber")
    box, before = page.locator(".chart").bounding_box(), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, rise in [
        ("touchStart", 0),
        *(("touchMove", 25 * k) for k in range(1, 5)),
        ("touchEnd", None),
    ]:
        points = [] if rise is None else [{"x": 280, "y": box["y"] + 150 - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"() => scrollY > {before}")
    assert page.input_value("#scrubber") == tapped

    page = at_step(visit(visualizer.compare(*cleanup.episodes[:2]).save("both.html"), **PHONE), 0)
    first, second = page.locator(".stage").evaluate_all(BOXES)
    assert first["width"] == second["width"] > 330
    assert 0 < second["top"] - first["bottom"] < 70
    assert not page.locator("html").evaluate_all(IS_CUT)


def test_a_focused_control_keeps_its_keys(visit, cleanup):
    page = at_step(visit(cleanup.folder / "replay.html"), 0)
    page.locator("#forward").press("Space")
    at_step(page, 1)
    expect(page.locator("#play")).to_have_attribute("aria-pressed", "false")
    page.locator("#speed").press("ArrowDown")
    expect(page.locator("#speed")).to_have_value("2")
    assert page.inner_text(".inspector .name") == "agent-0"
    page.locator(".agent").nth(1).click()
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_attribute("aria-pressed", "true")


def test_vector_observations_are_shown_by_name(visit):
    class Named(toy_envs.Counter):
        observation_space = Dict(clock=toy_envs.VECTOR, hand=toy_envs.Discrete(9))

        def observe(self):
            return {a: {"hand": 7, "clock": seen} for a, seen in super().observe().items()}

    page = seek(page_of(visit, Named)[0], 3)
    assert page.locator(".observation dt").all_inner_texts() == ["clock[0]", "clock[1]", "hand"]
    assert numbers(page.locator(".observation dd")) == [3, 0, 7]


def test_why_an_agent_takes_no_action(visit):
    class Shifts(toy_envs.Counter):
        """`b` acts at steps 2 and 4, and then leaves."""

        def observe(self):
            return {
                a: seen for a, seen in super().observe().items() if a == "a" or self.time in (2, 4)
            }

        def step(self, actions):
            self.time += 1
            return self.observe(), {}, {"b": self.time == 5, "__all__": self.time == 7}, {}, {}

    page, _ = page_of(visit, Shifts, {"agents": ["a", "b"]})
    page.locator(".agent").nth(1).click()
    shown = [seek(page, step).inner_text("dd.action") for step in (0, 1, 3, 5, 6, 7)]
    assert shown == ["no turn yet"] * 2 + ["waiting", "gone", "gone", "episode over"]


def test_a_picture_that_changes_size_keeps_its_shape(visit):
    page, _ = page_of(visit, toy_envs.Growing)
    square, wide = (seek(page, step).locator(".board").bounding_box() for step in (0, 1))
    assert square["width"] == square["height"] == wide["height"] == wide["width"] / 2


def test_sides_are_named_by_what_differs_and_paired_by_seed(visit, command):
    for folder, seed, length in (("short", 0, 3), ("long", 1, 6)):
        run = visualizer.load(env=toy_envs.Painted, env_config={"length": length})
        run.rollout(6, seed, record=True, save_dir=folder)
    assert "seed 0, 6 have no partner" in command("replay", "short", "long", "--save-dir", "both")
    page = seek(visit("both/replay.html", viewport={"width": 1000, "height": 400}), 5)
    assert page.locator("#episode option").count() == 5
    assert page.inner_text("#title").endswith("random play · seed 1")
    assert page.locator(".label span").all_inner_texts() == ["length=3", "length=6"]
    assert page.locator(".ended").all_inner_texts() == ["ended at step 3", ""]
    page.locator(".metrics").first.scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 400
    expect(page.locator(".label").first).to_be_in_viewport()

    command("replay", "short", "long", "--label", "<b>old", "--label", "new", "--save-dir", "named")
    page = at_step(visit("named/replay.html"), 0)
    assert page.locator(".label span").all_inner_texts() == ["<b>old", "new"]


def test_it_plays_in_firefox(cleanup, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox is installed")
    offline = {"app_args": ["--offline"], "prefs": {"network.dns.disabled": True}}
    firefox = Marionette(
        bin=Path(program).resolve().as_posix(),
        port=0,
        headless=True,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path),
        **offline,
    )

    def wait_for(step):
        player = firefox.find_element("id", "player")
        Wait(firefox, 60).until(lambda _: player.get_attribute("data-step") == str(step))

    try:
        firefox.start_session()
        firefox.navigate(address(cleanup.folder / "replay.html", "#episode=1&step=190"))
        wait_for(190)
        firefox.find_element("id", "play").click()
        wait_for(200)
        data = firefox.execute_script(
            "const board = document.querySelector('.board');"
            "const image = board.getContext('2d').getImageData(0, 0, board.width, board.height);"
            "return Array.from(image.data);",
            sandbox=None,
        )
        team = firefox.find_element("css selector", ".team b").text
    finally:
        firefox.cleanup()
    episode = cleanup.episodes[1]
    assert np.array_equal(np.reshape(data, (-1, 4))[:, :3], episode.frames[200].reshape(-1, 3))
    assert float(team) == episode.metrics["collective_return"]
