"""The exchange between the thread that plays and the page on which the person decides."""

import queue
import signal
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, NoReturn

from typing_extensions import override

from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.by_hand.controls import (
    action_from,
    board_of,
    controls_of,
    frame_of,
    idle_action,
    outcome_of,
    seat_of,
)
from visualizer.analyses.rollout.by_hand.server import serving
from visualizer.analyses.rollout.files.recordings import write_episode
from visualizer.core import Array, EndEpisode, PlayAgain, Transition
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.fingerprints import lane_checksum
from visualizer.policies.human import Turn
from visualizer.storage.output import Folder, Output, episode_file
from visualizer.system.interrupts import ending_signals

_WAIT_PER_SAVE = 10  # Saving a long game takes time, and may take only about a tenth of all.
_LONGEST_PREVIEWED = 200  # steps
_PATIENCE = 20  # seconds for which a request waits for the next state


class _Move(NamedTuple):
    action: Array
    checksum: int  # of the step on which it was made
    is_chosen: bool  # false for the idle action that fills the time between keys


class Session(Output):
    """Shows each of the person's turns on the page, and waits for the answer.

    A move is taken back by playing the seed again with the moves before it.

    Attributes:
        is_over: Whether the person has finished, or has pressed Ctrl-C.
        may_preview: Whether the env repeats itself, so that a move can be made and taken back.
    """

    may_preview = False
    is_live, is_resumable = True, False

    def __init__(self, options: RolloutOptions, title: str) -> None:
        super().__init__(options)
        self.is_over, self._title, self._stack = False, title, ExitStack()
        self._server, self._save_at, self._played = ExitStack(), 0.0, set[str]()
        self._moves: dict[int, list[_Move]] = defaultdict(list)  # by seed
        self._replayed: dict[int, int] = defaultdict(int)  # how many of those were played so far
        self._seed: int | None = None
        self._latest: tuple[Transition, EpisodeData] | None = None
        self._commands = queue.SimpleQueue[dict[str, Any]]()
        self._changed, self._state, self._notice = threading.Condition(), {"version": 0}, ""
        self._previews: dict[str, str | None] = {}  # the board after each move of this turn
        self._previewed: str | None = None  # the move that is being made only to be seen

    def begin(self, seed: int, *, is_last: bool) -> None:
        """Let the person play the episode with this seed."""
        self._seed, self._is_last, self._latest = seed, is_last, None
        self._replayed.clear()

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        port, address = self._server.enter_context(serving(self.exchange, self.options.port))
        # Ctrl-C must not cut a step in half, or the episode would be lost.
        for number in (signal.SIGINT, *ending_signals()):
            with suppress(ValueError):  # Only the main thread can handle signals.
                self._stack.callback(signal.signal, number, signal.signal(number, self._interrupt))
        print(
            f"Play at {address}\nFrom another machine, first run: ssh -L {port}:127.0.0.1:{port} "
            "THIS_MACHINE\nPress Finish on the page, or Ctrl-C here, to save what was played.",
            flush=True,
        )

    @override
    def close(self) -> None:
        self._stack.close()

    @override
    def conclude(self, *, is_complete: bool) -> None:
        # An error can leave the game in the folder of a replacement, or leave nothing at all.
        is_kept = bool(self._played) and all((self.folder.path / e).exists() for e in self._played)
        phase = "finished" if is_complete else "stopped"
        self._publish({"phase": phase if is_kept else "unsaved"})
        self._server.close()

    def _save(self) -> None:
        """Record the episode as it stands, so that even a killed process loses nothing."""
        assert self._latest
        so_far, started = self._latest[1], time.monotonic()
        name = episode_file(so_far.totals.episode, ".npz")
        if so_far.totals.steps:
            write_episode(self.folder.path / name, so_far, self.options)
        else:  # All moves were taken back.
            (self.folder.path / name).unlink(missing_ok=True)
        self._save_at = time.monotonic() + _WAIT_PER_SAVE * (time.monotonic() - started)

    def _interrupt(self, *_: object) -> None:
        if self.is_over:
            raise KeyboardInterrupt
        self.is_over = True

    @override
    def show_step(self, transition: Transition, so_far: EpisodeData) -> None:
        if self._previewed is not None:
            self._previews[self._previewed], self._previewed = frame_of(transition), None
            self._play_again(len(self._moves[self._seed or 0]) - 1)
        self._latest = transition, so_far
        name = episode_file(so_far.totals.episode, ".npz")
        (self._played.add if so_far.totals.steps else self._played.discard)(name)
        if transition.after.done[0]:
            over = {"phase": "over", "isLast": self._is_last, "outcome": outcome_of(so_far)}
            while (command := self._ask(over)["command"]) not in ("next", "finish"):
                if command == "back":
                    self._take_back()
            self.is_over = self.is_over or command == "finish"

    def move(self, turn: Turn) -> Array | None:
        """Return a move that was made before, or else wait for the person's."""
        moves, place = self._moves[turn.seed], self._replayed[turn.seed]
        self._replayed[turn.seed] += 1
        checksum = lane_checksum(turn.step, 0)
        if place < len(moves) and moves[place].checksum == checksum:
            return moves[place].action
        if turn.seed != self._seed or self._latest is None:
            return None
        if place < len(moves):
            self._notice = "The env did not repeat itself, so the game goes on from here."
            del moves[place:]
        action, is_chosen = self._decide(turn)
        moves.append(_Move(action, checksum, is_chosen))
        return action

    def _decide(self, turn: Turn) -> tuple[Array, bool]:
        idle = idle_action(turn, self.options)
        acting = sum(bool(each.acts[0]) for each in turn.step.agents.values())
        can_run = idle is not None and (acting > 1 or len(turn.env.agents) == 1)
        pace = {"canRun": can_run, "runs": self.options.has_own_fps, "fps": self.options.fps}
        state = {"phase": "turn", **seat_of(turn), **controls_of(turn, idle), **pace}
        # What others do in the same step is not known yet, and a long game is slow to repeat.
        can_preview = self.may_preview and acting == 1 and turn.step.time <= _LONGEST_PREVIEWED
        state["previews"] = dict(self._previews) if can_preview else None
        while True:
            message = self._ask(state)
            is_preview = message["command"] == "preview"
            if not is_preview:
                self._previews = {}
            if message["command"] == "finish":
                self.is_over = True
                raise EndEpisode
            if message["command"] == "back":
                self._take_back()
            elif message["command"] == "idle" and idle is not None:
                return idle, False
            elif (action := action_from(turn, message.get("numbers"))) is None:
                self._notice = "That action is not allowed here."
            elif can_preview or not is_preview:
                self._previewed = str(action[0]) if is_preview else None
                return action, True

    def _take_back(self) -> None:
        moves = self._moves[self._seed or 0]
        if chosen := [place for place, each in enumerate(moves) if each.is_chosen]:
            self._play_again(chosen[-1])

    def _play_again(self, kept: int) -> NoReturn:
        """Begin the episode again, with only so many of the person's moves."""
        del self._moves[self._seed or 0][kept:]
        self._replayed.clear()
        self._latest = None
        raise PlayAgain

    def _ask(self, state: dict[str, Any]) -> dict[str, Any]:
        """Show a state, and return the first command that answers it."""
        assert self._latest
        can_take_back = any(each.is_chosen for each in self._moves[self._seed or 0])
        common = {"title": self._title, "notice": self._notice, "canTakeBack": can_take_back}
        if is_saved := state["phase"] == "over":
            self._save()
        self._publish(state | board_of(*self._latest) | common)
        self._notice = ""
        while not self.is_over:
            if not is_saved and time.monotonic() >= self._save_at:
                self._save()
                is_saved = True
            with suppress(queue.Empty):
                message = self._commands.get(timeout=0.2)
                # A second tab, or a key that came late, may answer an earlier state.
                if message.get("version") == self._state["version"]:
                    return message
        return {"command": "finish"}

    def _publish(self, state: dict[str, Any]) -> None:
        with self._changed:
            self._state = state | {"version": self._state["version"] + 1}
            self._changed.notify_all()

    def exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        """Take the page's command, if it has one, and return the state after the one it shows.

        A page that only `awaitsEnd` gets nothing else.
        """

        def has_news() -> bool:
            if message.get("awaitsEnd"):
                return self._state.get("phase", "turn") not in ("turn", "over")
            return bool(self._state["version"] != message.get("version", 0))

        with self._changed:
            if isinstance(message.get("command"), str):
                self._commands.put(message)
            is_new = self._changed.wait_for(has_news, _PATIENCE)
            return self._state if is_new or not message.get("awaitsEnd") else {}
