"""What the player shows agrees with the tables, and is where a reader looks for it."""

import numpy as np
import pytest
import toy_envs
from browsing import at_step, seek
from playwright.sync_api import expect
from support import decode

import visualizer

pytestmark = pytest.mark.slow
LAPTOP = {"viewport": {"width": 1280, "height": 800}}


class Shift(toy_envs.Counter):
    """Agent b is there on even steps only, and leaves at step 6. Agent a is mostly stuck."""

    def step(self, actions):
        seen, _, ended, cut, _ = super().step(dict.fromkeys(self.possible_agents, 1))
        step = self.time - 1
        there = ["a", "b"] if step % 2 == 0 and step <= 6 else ["a"]
        told = {
            "stuck": int(step > 2),
            "backlog": 10 * step,
            "hit": "b" if step in (3, 4, 5) else "",
        }
        seen = {"a": seen["a"]}
        return seen, dict.fromkeys(there, 5.0), ended | {"b": step >= 6}, cut, {"a": told}


@pytest.fixture
def shift():
    run = visualizer.load(env=Shift, env_config={"agents": ["a", "b"], "length": 12})
    return run.rollout(series=True, html=True)


@pytest.fixture(scope="module")
def crowd():
    run = visualizer.load(env="harvest", env_config={"num_agents": 20})
    return run.rollout(horizon=30, html=True, save_video=True, log_actions=True)


def value_at(page, step):
    return seek(page, step).locator(".now-value").first.inner_text()


def test_plots_marks_and_tables_number_the_steps_alike(visit, shift):
    page = at_step(visit(shift.folder / "replay.html", "#plots=info.backlog"), 0)
    backlog = shift.series.query("name == 'info.backlog'").set_index("step")["value"]
    assert [float(value_at(page, step)) for step in (0, 11)] == backlog[[0, 11]].tolist()
    names = page.locator(".event-name").all_inner_texts()
    assert [name.replace("\u00d7", "x") for name in names] == ["stuck x 9", "hit: b x 3"]
    page.get_by_title("a: stuck at step 3").click()
    at_step(page, 3)


def test_an_agent_that_waits_is_paid_nothing_and_one_that_has_left_has_no_reward(visit, shift):
    page = at_step(visit(shift.folder / "replay.html", "#agent=b&plots=reward"), 0)
    assert [value_at(page, step) for step in (2, 3, 4, 9)] == ["5", "0", "5", "\u2013"]
    assert page.locator(".series .legend span").all_inner_texts() == ["a", "b"]


def test_the_focus_and_the_plots_are_kept(visit, shift):
    page = at_step(visit(shift.folder / "replay.html"), 0)
    (menu := page.locator(".plot-head select").first).focus()
    menu.select_option("info.backlog")
    expect(menu).to_be_focused()
    (button := page.get_by_title("Next stuck")).focus()
    for step in (3, 4):
        page.keyboard.press("Enter")
        at_step(page, step)
        expect(button).to_be_focused()
    page.wait_for_url("**step=4*plots=info.backlog*")
    page.reload()
    expect(menu).to_have_value("info.backlog")


def test_a_click_on_the_board_chooses_an_agent_and_all_show_which_way_they_face(visit, crowd):
    page = at_step(visit(crowd.folder / "replay.html"), 0)
    page.locator(".tag", has_text="17").click()
    assert page.inner_text(".inspector .name") == "agent-17"
    table, tag = crowd.episodes[0].table.query("agent == 'agent-17'"), page.locator(".tag").nth(17)
    step = table.query("action in (5, 6)")["step"].iloc[0]
    before, after = (
        int(seek(page, k) and tag.get_attribute("data-facing")) for k in (step, step + 1)
    )
    assert (after - before) % 2 == 1
    way = int(seek(page, 0) and tag.get_attribute("data-facing"))
    x, y = crowd.episodes[0].positions.query("step == 0 and agent == 'agent-17'").iloc[0, 2:]
    across, down = [(0, -12), (12, 0), (0, 12), (-12, 0)][way]
    frame = decode(crowd.folder / "episode_000.mp4")[0]
    top = (len(frame) - 320) // 4 * 2
    assert frame[top + int(20 * y + 10 + down), int(20 * x + 10 + across)].min() > 200


def test_on_a_phone_the_board_is_in_view_of_the_event_buttons(visit, crowd):
    page = at_step(visit(crowd.folder / "replay.html", viewport={"width": 360, "height": 640}), 0)
    page.locator(".event-head button").last.click()
    expect(page.locator(".event-now")).to_contain_text("In step")
    expect(page.locator(".board")).to_be_in_viewport(ratio=1)


def test_side_by_side_has_the_trial_the_totals_and_every_difference_in_view(visit):
    first = visualizer.load("demo", 0).rollout(horizon=5)
    run = visualizer.load("demo", env_config={"num_agents": 3})
    second = run.rollout(horizon=6, deterministic=True, idle_action=4)
    assert (
        "demo · checkpoint 14 · num_agents=3"
        in at_step(visit(second.episodes[0].save("one.html")), 0).title()
    )
    page = at_step(visit(visualizer.compare(first, second).save("both.html"), **LAPTOP), 0)
    labels = page.locator(".label span").all_inner_texts()
    assert ("checkpoint 0" in labels[0], "checkpoint 14" in labels[1]) == (True, True)
    expect(page.locator(".totals").last).to_be_in_viewport()
    page.locator(".differences summary").last.click()
    expect(page.locator(".differences").last.get_by_text("idle_action=4")).to_be_visible()


def test_an_episode_without_frames_is_played_again_for_its_video():
    run = visualizer.load(env=toy_envs.Painted)
    videos = [run.rollout(frames=each).episodes[0].save(f"{each}.mp4") for each in (False, True)]
    assert np.array_equal(*map(decode, videos))
