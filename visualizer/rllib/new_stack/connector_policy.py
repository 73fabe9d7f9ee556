"""The policy that runs the checkpoint's own connectors over RLlib's episode objects."""

import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from ray import cloudpickle
from ray.rllib.connectors.module_to_env import GetActions
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import unbatch

from visualizer.core import (
    SINGLE_AGENT,
    AgentDecision,
    AgentId,
    Array,
    BatchEnv,
    Decisions,
    EnvSpec,
    Mask,
    Step,
)
from visualizer.errors import EnvError
from visualizer.policies.mapping import EpisodeMapping, PolicyMapping
from visualizer.policies.model import ModelInput, choose, explanation, fill
from visualizer.portable.patching import is_users_module
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.rllib.new_stack.episodes import LaneEpisode
from visualizer.rllib.new_stack.model import RLModuleModel
from visualizer.rllib.new_stack.pipelines import Pipelines
from visualizer.spaces.batches import map_leaves
from visualizer.system.randomness import RandomStreams

_PROBE_STEPS = 4
_RLLIB_SHARED_KEYS = {"vector_env_episodes_map", "memorized_map_structure", "_zero_padded_for_mid"}
Rows = list[tuple[int, AgentId]]  # the lane and agent of each row in a module's batch


class _ModuleCall(NamedTuple):
    """What one module was given, and what it gave."""

    name: str
    batch: Any
    outputs: Any
    rows: Rows


@dataclass
class _State:
    explain: Mask
    streams: RandomStreams
    env_to_module: list[Any]
    module_to_env: list[Any]
    episodes: list[EpisodeMapping]  # by lane
    lanes: dict[int, LaneEpisode]  # the episodes that have not ended
    shared_data: dict[Any, Any] = field(default_factory=dict)  # lasts from step to step
    time: int = 0
    decisions: Decisions = field(default_factory=dict)

    @cached_property
    def has_own_connectors(self) -> bool:
        pieces = (*self.env_to_module, *self.module_to_env)
        return any(is_users_module(type(each).__module__) for each in pieces)

    def lanes_by_id(self) -> dict[str, int]:
        return {each.episode.id_: lane for lane, each in self.lanes.items()}


@dataclass(frozen=True)
class ConnectorPolicy:
    """A `Policy` for runs with connectors or a multi-module that cannot be batched."""

    multi_module: Any  # a MultiRLModule
    models: Mapping[str, RLModuleModel]
    pipelines: Pipelines
    mapping: PolicyMapping
    env: EnvSpec
    greedy: Collection[str]  # the modules that take their best action

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return fresh connectors, and an RLlib episode for each seed."""
        episodes = list(map(self.mapping.new_episode, seeds))
        choosers = (partial(self._policy_of, episode) for episode in episodes)
        return _State(
            explain=np.zeros(len(seeds), bool) if explain is None else explain,
            streams=RandomStreams(seeds, "policy"),
            env_to_module=self.pipelines.env_to_module_pieces(list(self.models)),
            module_to_env=self.pipelines.module_to_env_pieces(),
            episodes=episodes,
            lanes=dict(enumerate(LaneEpisode(self.pipelines, each) for each in choosers)),
        )

    @torch.no_grad()
    def act(self, step: Step, state: _State) -> Decisions:
        """Add `step` to the episodes, then run connectors and modules as an EnvRunner does."""
        state.time, state.decisions = step.time, {}
        state.lanes = {lane: each for lane, each in state.lanes.items() if not step.done[lane]}
        for lane, each in state.lanes.items():
            if step.time and not step.agents.keys() <= state.episodes[lane].episode.policies.keys():
                state.episodes[lane].episode.at(step, lane)  # for mapping an agent that joins
            each.add(step, lane)
        module = (
            self.multi_module
            if self.pipelines.is_multi_agent
            else next(iter(self.multi_module.values()))
        )
        state.shared_data["vector_env_episodes_map"] = {}
        context: dict[str, Any] = {
            "rl_module": module,
            "episodes": [each.episode for each in state.lanes.values()],
            "explore": len(self.greedy) < len(self.models),
            "shared_data": state.shared_data,
        }
        if batch := _run(state.env_to_module, {}, context):
            outputs = self._forward(module, batch)
            before, after = _split_at_drawing(state.module_to_env)
            outputs = _run(before, outputs, context) if after else outputs
            for call in self._calls(batch, outputs, state):
                self._sample(call, state, draws=bool(after))
                if self.pipelines.has_stock_output:
                    _hand_out_batch(self.models[call.name], call, state)
            if not self.pipelines.has_stock_output:
                _hand_out(_run(after[1:] if after else before, outputs, context), state)
        return state.decisions

    def _policy_of(self, episode: EpisodeMapping, agent: AgentId) -> str:
        return episode.policy_of(agent, self.env.agents)

    def _forward(self, module: Any, batch: dict[str, Any]) -> Any:
        first, is_greedy = next(iter(self.models.values())), bool(self.greedy)
        if type(module) is not MultiRLModule:
            return first.call(module, batch, is_greedy)
        models = {name: self.models[name] for name in batch if name in self.models}
        return {
            name: each.call(each.actor, batch[name], is_greedy) for name, each in models.items()
        }

    def _calls(self, batch: Any, outputs: Any, state: _State) -> Iterator[_ModuleCall]:
        if not self.pipelines.is_multi_agent:
            rows: Rows = [(lane, SINGLE_AGENT) for lane in state.lanes]
            yield _ModuleCall(next(iter(self.models)), batch, outputs, rows)
            return
        lanes = state.lanes_by_id()
        for name, keys in state.shared_data["memorized_map_structure"].items():
            rows = [(lanes[episode], agent) for episode, agent in keys]
            yield _ModuleCall(name, batch[name], outputs[name], rows)

    def _sample(self, call: _ModuleCall, state: _State, *, draws: bool) -> None:
        """Choose actions as RLlib's GetActions does, but with each episode's own random numbers.

        Unless it `draws`, one of the user's connectors will choose them.
        """
        name, batch, outputs, rows = call
        model, explain = self.models[name], state.explain[[lane for lane, _ in rows]]

        def uniform(count: int) -> Array:
            agents = {agent for _, agent in rows}
            drawn = {agent: state.streams.uniform(agent, state.time, count) for agent in agents}
            return np.array([drawn[agent][lane] for lane, agent in rows])

        model_input = ModelInput(None, (), name in self.greedy, explain.nonzero()[0], uniform)
        output = model.interpret(batch, outputs, model_input)
        if draws and Columns.ACTIONS not in outputs:
            actions = choose(name, model.distribution, output, model_input)
            outputs[Columns.ACTIONS] = model.with_time(actions)
            if state.has_own_connectors and Columns.ACTION_LOGP not in outputs:
                outputs[Columns.ACTION_LOGP] = model.log_probability(outputs, model_input.greedy)
        details = explanation(model.distribution, output, explain) if explain.any() else {}
        for row, (lane, agent) in enumerate(rows):
            if agent not in state.decisions:
                state.decisions[agent] = AgentDecision(*np.empty((2, len(state.explain)), object))
            state.decisions[agent].policy[lane] = name
            fill(
                state.decisions[agent], lane, {key: values[row] for key, values in details.items()}
            )


def remembers_steps(policy: ConnectorPolicy, env: BatchEnv) -> bool:
    """Play a few steps, and tell whether the user's code keeps something that a batch would mix.

    That is so if a connector or a rule-based module changes its own attributes, or if a connector
    puts something into `shared_data` that is not keyed by the episode.
    """
    # The same error will be raised, and reported, in play.
    with IsolatedRandomState(0), suppress(EnvError):
        step, state = env.reset([0]), policy.initial_state([0])
        rules = [model.module for model in policy.models.values() if model.is_rule_based]
        parts = [*state.env_to_module, *state.module_to_env, *rules]
        own = [each for each in parts if is_users_module(type(each).__module__)]
        before = _snapshot(own)
        while step.time < _PROBE_STEPS and not step.is_over:
            decisions = policy.act(step, state)
            step = env.step({agent: decision.action for agent, decision in decisions.items()})
        (episode,) = state.lanes_by_id()
        keys = state.shared_data.keys() - _RLLIB_SHARED_KEYS
        is_shared = any(episode not in repr((key, state.shared_data[key])) for key in keys)
        return is_shared or _snapshot(own) != before
    return False


def _snapshot(parts: Sequence[Any]) -> list[bytes]:
    """Return a copy of the state to compare. Spaces are left out, since sampling changes them."""
    found = []
    for part in parts:
        for name, value in vars(part).items():
            with suppress(TypeError, pickle.PicklingError):
                found.append(b"" if "space" in name else cloudpickle.dumps((name, value)))
    return found


def _split_at_drawing(pieces: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """Return the connectors before RLlib's GetActions, and those from it on, which may be none."""
    place = next((i for i, each in enumerate(pieces) if type(each) is GetActions), len(pieces))
    return pieces[:place], pieces[place:]


def _run(
    pieces: Sequence[Any], batch: dict[str, Any], context: Mapping[str, Any]
) -> dict[str, Any]:
    for piece in pieces:
        batch = piece(batch=batch, data=batch, metrics=None, **context)
    return batch


def _hand_out_batch(model: RLModuleModel, call: _ModuleCall, state: _State) -> None:
    """Do to a whole batch what RLlib's default connectors do, far more slowly, to each row."""
    columns = {
        column: values if column == Columns.STATE_OUT else model.without_time(values)
        for column, values in convert_to_numpy(call.outputs).items()
    }
    for_env, space = columns.pop(Columns.ACTIONS_FOR_ENV, None), model.distribution.space
    if for_env is None or model.unsquashes or model.config.get("clip_actions"):
        for_env = map_leaves(model.for_env, space, columns[Columns.ACTIONS])
    # The env gets a copy of its action, so the episode's own record of it is safe.
    for (lane, agent), action in zip(call.rows, _rows_of(for_env), strict=True):
        state.decisions[agent].action[lane] = action
    for column, values in columns.items():
        for (lane, agent), value in zip(call.rows, _rows_of(values), strict=False):
            state.lanes[lane].outputs.setdefault(column, {})[agent] = value


def _rows_of(batch: Any) -> Any:
    return batch if isinstance(batch, np.ndarray) else unbatch(batch)


def _hand_out(columns: Mapping[str, Any], state: _State) -> None:
    lanes = state.lanes_by_id()
    for_env = Columns.ACTIONS_FOR_ENV if Columns.ACTIONS_FOR_ENV in columns else Columns.ACTIONS
    for column, items in columns.items():
        for lane, agent, value in _entries(items, lanes):
            if column == for_env:
                state.decisions[agent].action[lane] = value
            if column != Columns.ACTIONS_FOR_ENV:
                state.lanes[lane].outputs.setdefault(column, {})[agent] = value


def _entries(items: Any, lanes: Mapping[str, int]) -> Iterator[tuple[int, AgentId, Any]]:
    """Return a column's entries.

    It is keyed by episode and agent, unless a connector made it a list.
    """
    if isinstance(items, Mapping):
        for key, values in items.items():
            yield lanes[key[0]], key[1] if len(key) > 1 else SINGLE_AGENT, values[0]
        return
    for lane, item in zip(lanes.values(), items, strict=True):
        for agent, value in item.items() if isinstance(item, Mapping) else [(SINGLE_AGENT, item)]:
            yield lane, agent, value
