"""Many episodes of one game, in lockstep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dilemmas import rules
from dilemmas.painting import Painter
from dilemmas.rewards import overharvested, paid
from dilemmas.rules import Array
from dilemmas.settings import STAY, VIEW_RADIUS, Settings


class Outcome(NamedTuple):
    """What a step gives, for N agents in B episodes."""

    views: Array  # [N, B, 15, 15, 3]
    rewards: Array  # [N, B]
    infos: dict[str, Array]  # each [N, B]
    over: bool


class Game:
    """One episode for each seed. An episode depends on its own seed and actions only."""

    def __init__(self, settings: Settings, seeds: Sequence[int], *, grows: bool = True) -> None:
        board, lanes, agents = settings.board, len(seeds), settings.num_agents
        self.settings = settings
        self.time = 0
        self.world = rules.World(
            start=board.cells,
            apple_sites=board.apple_sites,
            river_sites=board.river_sites,
            spawn_points=board.spawn_points,
            edition=settings.rules,
            is_cleanup=settings.game == "cleanup",
            grows=grows,
        )
        self.state = rules.State(
            cells=np.tile(board.cells, (lanes, 1, 1)),
            position=np.zeros((lanes, agents, 2), np.int64),
            facing=np.zeros((lanes, agents), np.int64),
            stream=np.array(
                [np.random.SeedSequence(s).generate_state(1, np.uint64) for s in seeds]
            ),
            beam_order=np.tile(np.arange(agents), (lanes, 1)),
            beams=np.zeros((lanes, *board.cells.shape), np.uint8),
            hits=np.zeros((lanes, agents, agents), np.bool_),
        )
        rules.reset(self.world, self.state)
        self._painter = Painter(settings)
        # For each agent, the indices of the others.
        self._others = np.array([np.delete(np.arange(agents), each) for each in range(agents)])
        self._actions = np.full((agents, lanes), STAY)
        self._were_visible: Array | None = None  # before the last step

    def step(self, actions: Array, live: Array | None = None) -> Outcome:
        """Play `actions` [N, B] in the lanes where `live` [B] is true.

        By default, all lanes are played.
        """
        actions = self._checked(actions)
        events = np.zeros((4, *actions.shape))
        live = np.ones(actions.shape[1], bool) if live is None else live
        self._actions = actions
        self._were_visible = self._visible() if self.settings.rules.reports_others else None
        penalty = self.settings.overharvest_penalty
        before = self.state.cells.copy() if penalty else self.state.cells
        rules.step(self.world, self.state, actions, live, events)
        self.time += 1
        infos = {"tagged": events[rules.TAGGED], "fired": events[rules.FIRED]}
        if self.world.is_cleanup:
            infos["cleaned"] = events[rules.CLEANED]
        if self.settings.reward_name != "own":
            infos["earned"] = events[rules.REWARD]
        lost = penalty * overharvested(before, self.state.position) if penalty else 0
        rewards = paid(self.settings, events[rules.REWARD] - lost)
        return Outcome(self.views(), rewards, infos, self.time >= self.settings.horizon)

    def views(self) -> Array:
        """Return what each agent sees, as [N, B, 15, 15, 3] RGB."""
        return self._painter.views(self.state, is_reset=self.time == 0)

    def observations(self, views: Array) -> Array:
        """Return the observations that go with the current `views`.

        In the 2019 edition they are the views themselves. In the 2020 edition they are [N, B]
        records, with a field for each key.
        """
        if not self.settings.rules.reports_others:
            return views
        visible = self._visible()
        parts = {
            "curr_obs": views,
            "other_agent_actions": self._actions[self._others].swapaxes(1, 2),
            "prev_visible_agents": visible if self._were_visible is None else self._were_visible,
            "visible_agents": visible,
        }
        fields = [(key, np.uint8, values.shape[2:]) for key, values in parts.items()]
        records = np.empty(views.shape[:2], fields)
        for key, values in parts.items():
            records[key] = values
        return records

    def frame(self, lane: int) -> Array:
        """Return the board of the episode in `lane`, as [H, W, 3] RGB."""
        return self._painter.frame(self.state, lane)

    def _visible(self) -> Array:
        """Return [N, B, N - 1] flags that say which of the others each agent can see."""
        rows, columns = self.state.position.transpose(2, 1, 0)
        apart = (np.abs(each[:, None] - each[self._others]) for each in (rows, columns))
        return np.asarray(np.maximum(*apart) <= VIEW_RADIUS).swapaxes(1, 2)

    def _checked(self, actions: Array) -> Array:
        # Compiled code does not check its indices.
        shape, count = self.state.facing.shape[::-1], len(self.settings.action_names)
        actions = np.ascontiguousarray(actions, np.int64)
        if actions.shape != shape:
            raise ValueError(f"Actions have shape {actions.shape}, not (agents, episodes) {shape}.")
        if actions.min() < 0 or actions.max() >= count:
            wrong = actions[(actions < 0) | (actions >= count)][0]
            raise ValueError(f"{self.settings.game} has actions 0 to {count - 1}, not {wrong}.")
        return actions
