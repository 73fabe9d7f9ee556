"""A user's env as a batch, with one copy for each lane."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.adapters.env_apis import ByAgent, EnvStep, MultiAgentAdapter, SingleAgentAdapter
from visualizer.adapters.gathering import ENDED, actions_by_lane, gathered, of_no_agent
from visualizer.adapters.pictures import PictureReader
from visualizer.adapters.suites import Scenery
from visualizer.core import AgentId, AgentSpec, Array, Extent, Step
from visualizer.errors import EnvError, Flag, UserError
from visualizer.infos import InfoKeeper
from visualizer.portable.advice import advising
from visualizer.portable.envs.layers import layers, read_attributes
from visualizer.portable.envs.live_env import LiveEnv
from visualizer.portable.randomness import restoring_random_state
from visualizer.system.interrupts import is_from_signal_handler
from visualizer.system.memory import check_memory
from visualizer.system.whereabouts import caller_in

MAX_AGENTS = 10_000
# It takes the acting agents in the env's order, and gives the order of the action dict.
AgentOrder = Callable[[tuple[AgentId, ...]], Sequence[AgentId]]
Surroundings = Callable[[], AbstractContextManager[object]]


class TooManyAgents(UserError):
    """A batch has seen more distinct agents than it can hold."""


class _Lane(LiveEnv):
    """The env of one lane, whose errors are raised with their episode and step.

    Attributes:
        adapter: The adapter of its API.
        time: The step that is being played or drawn, or None for the reset.
    """

    def __init__(self, make: Callable[[], MultiAgentAdapter], seed: int) -> None:
        def make_env() -> Any:
            self.adapter = make()
            return self.adapter.env

        self.time: int | None = None
        self._in_episode = caller_in(seed)
        self.picture_shape: tuple[int, ...] | None = None
        super().__init__(make_env, seed)

    def reset(self, seed: int, order: AgentOrder, *, is_only_episode: bool) -> EnvStep:
        self._order, self.time, self._in_episode = order, None, caller_in(seed)
        self._waiting: tuple[AgentId, ...] = ()  # the agents that act next, in the env's order
        self._acting: Sequence[AgentId] | None = None  # the same, once they are ordered
        self._in_play, self.pictures = set[AgentId](), PictureReader()
        vars(self).pop("scenery", None)
        reset = partial(self.adapter.reset, seed)
        first: EnvStep = self.begin(seed, reset, is_only_episode=is_only_episode)
        return first

    def note(self, step: EnvStep) -> bool:
        """Note which agents act next, and tell whether the last one has left."""
        if (waiting := tuple(step.observations)) == self._waiting and not step.left:
            return False
        self._waiting, self._acting = waiting, None
        self._in_play.update(waiting)
        if not (step.left and (leaving := {agent for agent, left in step.left.items() if left})):
            return False
        self._waiting = tuple(agent for agent in waiting if agent not in leaving)
        self._in_play -= leaving
        return not self._in_play

    def acting(self) -> Sequence[AgentId]:
        """Return the agents that act next. Their order depends on what the policy has mapped."""
        if self._acting is None:
            self._acting = self._order(self._waiting) if len(self._waiting) > 1 else self._waiting
        return self._acting

    @override
    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        check_memory()
        try:
            return self.generators.call_in_turn(self._in_episode, function, *args)
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            if is_from_signal_handler(error):
                raise
            with advising():
                raise EnvError(self.seed, self.time) from error

    @cached_property
    def scenery(self) -> Scenery:
        """What the env says about its picture.

        It is read after the reset, because the reset may make a new game.
        """
        return Scenery(layers(self.env), self.adapter.agents())


class VectorEnv:
    """A `BatchEnv` that steps one copy of a user's env after another."""

    def __init__(
        self,
        make: Callable[[], MultiAgentAdapter],
        example: MultiAgentAdapter,
        *,
        ends_with_last_agent: bool,
        closes: bool = True,
        keeps_copies: bool = False,
        action_order: Callable[[int], AgentOrder] | None = None,
        surroundings: Surroundings = nullcontext,
        reads: Sequence[str] = (),
    ) -> None:
        """Prepare a batch. Copies are made on `reset`.

        Args:
            make: Makes one copy.
            example: A copy made earlier, to ask about agents before there are any lanes.
            ends_with_last_agent: Whether an episode is over when all its agents have left.
            closes: Whether a copy is closed after its episode. It must stay open if the creator
                returns the same object again.
            keeps_copies: Whether a further `reset` resets the same copies, and makes no new ones.
            action_order: Gives the order of the action dicts for a seed. By default the env's
                own order is kept.
            surroundings: Gives the context in which the env's code must run.
            reads: The attributes of the env that are recorded as infos after each step.
        """
        self._reads = reads
        self._closes, self._keeps_copies, self._surroundings = closes, keeps_copies, surroundings
        self._action_order = action_order or (lambda _: list)
        self._make, self._example, self._ends_with_last_agent = make, example, ends_with_last_agent
        self._agents: dict[AgentId, AgentSpec | None] = {}
        self._by_text: dict[str, AgentId] = {}
        for agent in example.agents():
            self._add_agent(agent)
        self.example, self.is_single_agent = example.env, isinstance(example, SingleAgentAdapter)
        self._lanes: list[_Lane] = []
        self._taken: dict[int, _Lane] = {}
        self._last_seen_in: dict[AgentId, MultiAgentAdapter] = {}

    @property
    def agents(self) -> Sequence[AgentId]:
        """The agents declared or seen so far."""
        return list(self._agents)

    def agent_spec(self, agent: AgentId) -> AgentSpec:
        """Return what the copy in which `agent` was last seen declares about it."""
        env = self._last_seen_in.get(agent, self._example)
        spec = self._agents.get(agent) or env.agent_spec(agent)
        if agent in self._last_seen_in:
            self._agents[agent] = spec
        return spec

    def copy_in(self, lane: int) -> Any:
        """Return the copy of the env that a lane plays in, or None before the reset."""
        return self._lanes[lane].env if self._lanes else None

    @restoring_random_state
    def reset(self, seeds: Sequence[int]) -> Step:
        """Reset one copy for each seed."""
        if not (self._keeps_copies and len(self._lanes) == len(seeds)):
            self.close()
            for index, seed in enumerate(seeds):
                is_taken = index in self._taken
                self._lanes.append(self._taken.pop(index) if is_taken else _Lane(self._make, seed))
        self._time, self._done = 0, np.zeros(len(seeds), bool)
        self._keeper, self._live = InfoKeeper(len(seeds)), dict(enumerate(self._lanes))
        if len({id(lane.adapter.stack[-1]) for lane in self._lanes}) < len(seeds):
            raise UserError(
                "The env's creator gave the same object for two episodes, which would then step "
                f"each other's env. Pass {Flag('batch_size', 1)}, or make a new env on each call."
            )
        pairs = zip(self._lanes, seeds, strict=True)
        with self._surroundings():
            env_steps = [
                lane.reset(seed, self._action_order(seed), is_only_episode=not self._keeps_copies)
                for lane, seed in pairs
            ]
        return self._gather(env_steps, {})

    @restoring_random_state
    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        """Step each copy whose episode goes on."""
        env_steps, by_lane, attributes = [ENDED] * len(self._lanes), actions_by_lane(actions), {}
        with self._surroundings():
            for index, lane in self._live.items():
                chosen = {agent: by_lane[agent][index] for agent in lane.acting()}
                lane.time = self._time
                env_steps[index] = lane.call(lane.adapter.step, chosen)
                if self._reads:
                    attributes[index] = lane.call(self._read, lane.env)
        self._time += 1
        return self._gather(env_steps, attributes)

    def _read(self, env: Any) -> Mapping[str, Any]:
        return read_attributes(env, self._reads)

    @restoring_random_state
    def redraw(self, seeds: Sequence[int]) -> None:
        """Seed each copy's random generators anew."""
        for lane, seed in zip(self._lanes, seeds, strict=True):
            lane.redraw(seed)

    def acting_in(self, lane: int) -> Sequence[AgentId]:
        """Return the agents that act next in a lane, in the order of its action dict."""
        return self._lanes[lane].acting()

    @restoring_random_state
    def frame(self, lane: int) -> Array | None:
        """Return a copy's picture, or None if it has none."""
        own = self._lanes[lane]
        with self._surroundings():
            picture = own.call(own.drawing, not self._time)
        if picture is None:
            return None
        frame = own.pictures.as_rgb(picture)
        own.picture_shape = frame.shape
        return frame

    def positions(self, lanes: Sequence[int]) -> dict[AgentId, Array]:
        """Return where the agents of these copies are."""
        found: dict[AgentId, Array] = defaultdict(lambda: np.full((len(lanes), 2), np.nan))
        for row, lane in enumerate(lanes):
            for agent, place in self._lanes[lane].scenery.positions().items():
                found[agent][row] = place
        return found

    def extent(self, lane: int) -> Extent | None:
        """Return the positions at the edges of a copy's picture."""
        return self._lanes[lane].scenery.extent(self._lanes[lane].picture_shape)

    def roster(self, lane: int) -> Iterable[AgentId]:
        """Return the agents that a copy lists as present."""
        return self._lanes[lane].adapter.roster()

    def color(self, agent: AgentId, lane: int) -> Any:
        """Return the colour that a copy gives `agent`. It may differ from episode to episode."""
        return self._lanes[lane].adapter.color(agent)

    def give_copies(self) -> list[Any]:
        """Give up the copies that have never drawn, so that another batch can play in them."""
        given = [each for each in self._lanes if each.picture_shape is None]
        self._lanes = [each for each in self._lanes if each.picture_shape is not None]
        return given

    def take_copies(self, copies: Iterable[Any], lanes: Iterable[int]) -> None:
        """Play as many of these lanes as possible in copies that another batch has given up."""
        self._taken = dict(zip(lanes, copies, strict=False))

    def close(self) -> None:
        """Close every copy."""
        while self._lanes:
            lane = self._lanes.pop()
            if self._closes:
                caller_in(lane.seed)(lane.adapter.close)

    def _add_agent(self, agent: AgentId) -> None:
        if (other := self._by_text.setdefault(str(agent), agent)) != agent:
            raise UserError(
                f"The env has the agents {other!r} and {agent!r}, which tables cannot tell apart. "
                "If they are the same agent, give its id the same type everywhere. Otherwise "
                "rename one of them."
            )
        self._agents[agent] = None

    def _gather(self, env_steps: Sequence[EnvStep], attributes: Mapping[int, ByAgent]) -> Step:
        ended = [
            index
            for index, lane in self._live.items()
            if (lane.note(env_steps[index]) and self._ends_with_last_agent) or env_steps[index].over
        ]
        if ended:
            self._done = self._done.copy()
            self._done[ended] = True
            for index in ended:
                del self._live[index]
        agents = gathered(env_steps, self._done, self._keeper)
        for agent, each in agents.items():
            if self._agents.get(agent) is None:
                self._note_agent(agent, self._lanes[int((each.present | each.left).argmax())])
        common = of_no_agent(env_steps, attributes, self._keeper)
        return Step(self._time, agents, self._done, common=common)

    def _note_agent(self, agent: AgentId, lane: _Lane) -> None:
        if agent not in self._agents:
            self._add_agent(agent)
        self._last_seen_in[agent] = lane.adapter
        if len(self._agents) > MAX_AGENTS:
            raise TooManyAgents(
                f"An episode has more than {MAX_AGENTS:,} distinct agents, which is the limit. "
                f"Play shorter episodes with {Flag('horizon')}."
            )
