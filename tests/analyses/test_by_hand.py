"""A person plays a seat, in a real browser."""

import http.client
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browsing import numbers
from playwright.sync_api import expect
from support import COMMAND, rows, run_file, toy, wait_until

import visualizer

pytestmark = pytest.mark.slow

# The pointer comes to a move just when the page has been given its next board.
POINTS_DURING_A_REDRAW = """(move) => {
  const watcher = new MutationObserver(() => {
    watcher.disconnect();
    for (const kind of ["pointermove", "pointerleave"]) move.dispatchEvent(new Event(kind));
  });
  watcher.observe(document.querySelector("#moment"), { childList: true });
}"""


@contextmanager
def serving(*arguments):
    """Give the address and the process, which must have ended well when the block has."""
    command = [*COMMAND, *map(str, arguments), "--save-dir", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = (re.search(r"http://\S+", line) for line in process.stdout)
            yield next(filter(None, lines))[0], process
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0
    assert run_file("out")["complete"]


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    yield page
    page.close()
    assert not faults


def at(page, **state):
    for name, value in state.items():
        expect(page.locator("#player")).to_have_attribute(
            f"data-{name}", str(value), timeout=30_000
        )


def status_of(address, path=None, body="{}", **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=30)
    connection.request("POST", path or parts.path, body, headers)
    return connection.getresponse().status


def test_a_lost_game_is_played_on_by_hand_from_the_middle(shared, page, command):
    project = shared / "projects/tic_tac_toe"
    bot = {"player_1": f"{project / 'bot.py'}:heuristic"}
    game = [
        project / "run",
        "--import",
        project / "train.py",
        "--policy-map",
        "=".join(*bot.items()),
    ]
    command("explain", *game, "--step", 3, "--episodes", 2, "--save-dir", "why")
    offered = shlex.split(run_file("why")["by_hand"])[1:]
    with serving(*offered, "--save-video") as (address, _):
        page.goto(address)
        at(page, phase="turn", step=3)
        expect(page.locator(".choices button")).to_have_count(6)
        expect(page.locator(".agent", has_text="player_2")).to_contain_text("you")
        page.keyboard.press("h")
        expect(page.locator("#advice")).to_contain_text("The trained policy would most likely play")
        chances = numbers(page.locator(".choices small"))
        assert numbers(page.locator(".advised small")) == [max(chances)]
        advised, board = page.get_attribute(".advised", "title"), page.locator(".board")
        before = board.get_attribute("src")
        page.locator(".advised").hover()
        expect(page.locator("#previewed")).to_have_text(f"If you play {advised}")
        assert board.get_attribute("src") != before
        page.hover("h1")
        expect(board).to_have_attribute("src", before)
        page.evaluate(POINTS_DURING_A_REDRAW, page.locator(".advised").element_handle())
        other = page.locator(".choices button:not(.advised)").first
        other.hover()
        at(page, phase="turn", step=3)
        other.dblclick(delay=60)
        at(page, step=5)
        page.reload()
        at(page, step=5)
        page.keyboard.press("u")
        at(page, step=3)
        page.keyboard.press(advised)
        at(page, step=5)
        expect(page.locator("#played")).to_have_text(f"You played {advised}.")
        page.locator(".choices button").first.focus()
        while page.get_attribute("#player", "data-phase") == "turn":
            step = page.get_attribute("#player", "data-step")
            page.keyboard.press("Enter")  # The focus stays on a move.
            expect(page.locator("#player")).not_to_have_attribute("data-step", step)
        outcome = page.inner_text("#status")
        page.keyboard.press("n")
        at(page, episode=1, step=3)
        page.click("#finish")
        at(page, phase="finished")
    first, second = visualizer.open("out").episodes
    words = {1: "You won.", 0: "It is a draw.", -1: "You lost, to player_1."}
    assert outcome.endswith(words[first.returns["player_2"]])
    run = visualizer.load(project / "run", imports=project / "train.py", policy_map=bot)
    moves = [each.table.dropna(subset="action") for each in (first, run.rollout().episodes[0])]
    assert moves[0]["action"].tolist()[:4] == [*moves[1]["action"][:3], int(advised)]
    assert moves[0]["policy"].tolist()[:4] == [
        "bot.py:heuristic",
        "main",
        "bot.py:heuristic",
        "human",
    ]
    assert second.steps == 3
    assert {"episode_000.mp4", "episode_001.mp4"} < set(run_file("out")["files"])


def test_arrows_move_on_the_board_the_game_can_run_and_ctrl_c_keeps_it(page):
    with serving(
        "--random",
        "--env",
        "harvest",
        "--env-config",
        '{"num_agents": 1}',
        "--policy-map",
        "*=human",
    ) as (address, process):
        page.goto(address)
        for step, key in enumerate(["ArrowDown", "e", "ArrowUp", "ArrowLeft", "ArrowRight"]):
            at(page, step=step)
            page.keyboard.press(key)
        at(page, step=5)
        page.check("#runs")
        page.wait_for_function("() => player.dataset.step > 8")
        page.close()
        assert status_of(address, Host="localhost:9000", Origin="http://localhost:9000") == 200
        assert status_of(address, "/") == status_of(address, "/guessed/") == 403
        assert status_of(address, Host="example.org") == 403
        assert status_of(address, Origin="http://example.org") == 403
        assert status_of(address, body="[" * 100_000) == 400
        process.send_signal(signal.SIGINT)
    moves = visualizer.open("out").episodes[0].positions[["x", "y"]].diff().to_numpy().tolist()
    assert moves[1:9] == [[0, 1], [0, 0], [0, -1], [-1, 0], [1, 0], *[[0, 0]] * 3]


def test_continuous_actions_get_sliders(page):
    with serving("human", *toy("Solo")[1:], "--episodes", 1, "--log-actions") as (address, _):
        page.goto(address)
        for typed in ("50", "-3", "0,5", ""):
            page.locator(".typed").first.fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("#notice")).to_contain_text("give a number from -1 to 1")
        for step in range(3):
            at(page, step=step)
            page.locator("[type=range]").first.fill("0.5")
            page.keyboard.press("Enter")
        at(page, phase="over")
        expect(page.locator(".return")).to_have_text("1.5")
        expect(page.locator("#next")).to_be_hidden()
        page.click("#finish")
    assert [row["action"] for row in rows("out/actions.csv")] == ["[0.5, 0.0]"] * 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["shapley", "demo", "--policy-map", "agent-0=human"],
        ["sweep", "demo", "--policy-map", "agent-0=human"],
        ["explain", "demo", "--policy-map", "agent-0=human"],
        ["evaluate", "demo", "human"],
        ["crossplay", "demo", "human"],
        ["demo", "--policy-map", "agent-0=human", "--pick", "best"],
        ["demo", "--without", "agent-0", "--missing-agents-behaviour", "human"],
    ],
)
def test_play_in_bulk_refuses_a_person(command, arguments):
    command.refuses(*arguments, saying="`human`")


def by_hand(page, process, moves):
    """Open the page of a started command, and take the action 1 so many times."""
    lines = (re.search(r"http://\S+", line) for line in process.stdout)
    page.goto(next(filter(None, lines))[0])
    for step in range(moves):
        at(page, step=step)
        page.locator(".choices button").nth(1).click()


def playing_alone(**config):
    game = ["human", *toy("Counter", agents=["a"], **config)[1:], "--save-dir", "out"]
    return subprocess.Popen([*COMMAND, *map(str, game)], stdout=subprocess.PIPE, text=True)


def test_a_killed_command_has_the_moves_and_the_page_does_not_claim_that_finish_arrived(page):
    with playing_alone() as process:
        by_hand(page, process, 3)
        wait_until(Path("out/episode_000.npz").exists, process)
        wait_until(lambda: visualizer.open("out/episode_000.npz").returns == {"a": 3}, process)
        process.kill()
    at(page, phase="lost")
    expect(page.locator("#status")).not_to_contain_text("saved")


def test_an_error_of_the_env_keeps_the_game_up_to_there(page):
    with playing_alone(fail_at=[0, 2]) as process:
        by_hand(page, process, 3)
        expect(page.locator("#status")).to_contain_text("stopped with an error", timeout=30_000)
        assert visualizer.open("out/episode_000.npz").returns == {"a": 2}
    assert process.returncode == 1
    assert [row["return"] for row in rows("out/returns.csv")] == ["2.0"]


def test_a_closed_terminal_saves_a_finished_game(page):
    with playing_alone(length=2) as process:
        by_hand(page, process, 2)
        at(page, phase="over")
        process.send_signal(signal.SIGHUP)
        at(page, phase="finished")
    assert (process.returncode, run_file("out")["complete"]) == (0, True)
    assert visualizer.open("out").episodes[0].returns == {"a": 2}
