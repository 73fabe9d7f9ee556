"""Many episodes of one game, in lockstep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dilemmas import rules
from dilemmas.board import PALETTE
from dilemmas.rules import Array
from dilemmas.settings import VIEW_RADIUS, VIEW_SIDE, Settings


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
            palette=PALETTE,
            agent_colors=np.array(list(settings.agent_colors.values()), np.uint8),
            view_radii=np.array(settings.view_radii, np.int64),
            is_cleanup=settings.game == "cleanup",
            grows=grows,
        )
        height, width = np.add(board.cells.shape, 2 * VIEW_RADIUS)
        self.state = rules.State(
            cells=np.tile(board.cells, (lanes, 1, 1)),
            position=np.zeros((lanes, agents, 2), np.int64),
            facing=np.zeros((lanes, agents), np.int64),
            stream=np.array(
                [np.random.SeedSequence(s).generate_state(1, np.uint64) for s in seeds]
            ),
            picture=np.zeros((lanes, height, width, 3), np.uint8),
        )
        rules.reset(self.world, self.state)
        rules.paint(self.world, self.state)

    def step(self, actions: Array, live: Array | None = None) -> Outcome:
        """Play `actions` [N, B] in the lanes where `live` [B] is true; by default in all."""
        actions = self._checked(actions)
        events = np.zeros((4, *actions.shape))
        live = np.ones(actions.shape[1], bool) if live is None else live
        rules.step(self.world, self.state, actions, live, events)
        self.time += 1
        infos = {"tagged": events[rules.TAGGED], "fired": events[rules.FIRED]}
        if self.world.is_cleanup:
            infos["cleaned"] = events[rules.CLEANED]
        return Outcome(
            self.views(), events[rules.REWARD], infos, self.time >= self.settings.horizon
        )

    def views(self) -> Array:
        """Return what each agent sees, as [N, B, 15, 15, 3] RGB."""
        lanes, agents = self.state.facing.shape
        views = np.zeros((agents, lanes, VIEW_SIDE, VIEW_SIDE, 3), np.uint8)
        rules.observe(self.world, self.state, views)
        return views

    def frame(self, lane: int) -> Array:
        """Return the board of the episode in `lane`, as [H, W, 3] RGB."""
        board = slice(VIEW_RADIUS, -VIEW_RADIUS)
        return self.state.picture[lane, board, board].copy()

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
