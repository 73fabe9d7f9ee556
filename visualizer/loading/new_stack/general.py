"""The general policy: it runs the checkpoint's own connectors over RLlib's episode objects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns

from visualizer.core import SINGLE_AGENT, AgentId, Array, BatchEnv, Decision, Decisions, Mask, Step
from visualizer.loading.new_stack.actors import ModuleActor
from visualizer.loading.new_stack.episodes import LaneEpisode
from visualizer.loading.new_stack.pipelines import Pipelines
from visualizer.policies.actor import Request, choose, explanation, fill
from visualizer.policies.mapping import PolicyMap
from visualizer.randomness import Streams

Rows = list[tuple[int, AgentId]]  # the lane and agent of each row in a module's batch


@dataclass
class Memory:
    explain: Mask
    streams: Streams
    inbound: list[Any]
    outbound: list[Any]
    lanes: dict[int, LaneEpisode]  # while they are live
    time: int = 0
    decisions: Decisions = field(default_factory=dict)

    def lanes_by_id(self) -> dict[str, int]:
        return {each.episode.id_: lane for lane, each in self.lanes.items()}


@dataclass(frozen=True)
class ConnectorPolicy:
    team: Any  # a MultiRLModule
    actors: Mapping[str, ModuleActor]
    pipelines: Pipelines
    mapping: PolicyMap
    env: BatchEnv
    greedy: bool

    def start(self, seeds: Sequence[int], explain: Mask | None = None) -> Memory:
        choosers = (partial(self._policy_of, seed) for seed in seeds)
        return Memory(
            explain=np.zeros(len(seeds), bool) if explain is None else explain,
            streams=Streams(seeds, "policy"),
            inbound=self.pipelines.inbound_pieces(list(self.actors)),
            outbound=self.pipelines.outbound_pieces(),
            lanes=dict(enumerate(LaneEpisode(self.pipelines, each) for each in choosers)),
        )

    @torch.no_grad()
    def act(self, step: Step, memory: Memory) -> Decisions:
        memory.time, memory.decisions = step.time, {}
        memory.lanes = {lane: each for lane, each in memory.lanes.items() if not step.done[lane]}
        for lane, each in memory.lanes.items():
            each.add(step, lane)
        module = self.team if self.pipelines.is_multi_agent else next(iter(self.team.values()))
        context: dict[str, Any] = {
            "rl_module": module,
            "episodes": [each.episode for each in memory.lanes.values()],
            "explore": not self.greedy,
            "shared_data": {"vector_env_episodes_map": {}},
        }
        if batch := _run(memory.inbound, {}, context):
            outputs = self._infer(module, batch)
            self._sample_all(batch, outputs, context["shared_data"], memory)
            _hand_out(_run(memory.outbound, outputs, context), memory)
        return memory.decisions

    def _policy_of(self, seed: int, agent: AgentId) -> str:
        return self.mapping.choose(agent, seed, self.env.agents)

    def _infer(self, module: Any, batch: dict[str, Any]) -> Any:
        if self.greedy or any(actor.is_q_network for actor in self.actors.values()):
            return module.forward_inference(dict(batch))
        return module.forward_exploration(dict(batch), t=0)

    def _sample_all(
        self, batch: Any, outputs: Any, shared: Mapping[str, Any], memory: Memory
    ) -> None:
        if not self.pipelines.is_multi_agent:
            rows: Rows = [(lane, SINGLE_AGENT) for lane in memory.lanes]
            self._sample(next(iter(self.actors)), batch, outputs, rows, memory)
            return
        lanes = memory.lanes_by_id()
        for name, keys in shared["memorized_map_structure"].items():
            rows = [(lanes[episode], agent) for episode, agent in keys]
            self._sample(name, batch[name], outputs[name], rows, memory)

    def _sample(self, name: str, batch: Any, outputs: Any, rows: Rows, memory: Memory) -> None:
        """RLlib's GetActions, with each episode's own random numbers."""
        actor, explain = self.actors[name], memory.explain[[lane for lane, _ in rows]]

        def luck(count: int) -> Array:
            draw = memory.streams.uniform
            return np.array([draw(agent, memory.time, count)[lane] for lane, agent in rows])

        request = Request(None, (), self.greedy, explain.nonzero()[0], luck)
        output = actor.interpret(batch, outputs, request)
        outputs[Columns.ACTIONS] = actor.with_time(choose(name, actor.sampler, output, request))
        details = explanation(actor.sampler, output, explain) if explain.any() else {}
        for row, (lane, agent) in enumerate(rows):
            if agent not in memory.decisions:
                memory.decisions[agent] = Decision(*np.empty((2, len(memory.explain)), object))
            memory.decisions[agent].policy[lane] = name
            fill(
                memory.decisions[agent], lane, {key: values[row] for key, values in details.items()}
            )


def _run(
    pieces: Sequence[Any], batch: dict[str, Any], context: Mapping[str, Any]
) -> dict[str, Any]:
    for piece in pieces:
        batch = piece(batch=batch, metrics=None, **context)
    return batch


def _hand_out(columns: Mapping[str, Any], memory: Memory) -> None:
    lanes = memory.lanes_by_id()
    for_env = Columns.ACTIONS_FOR_ENV if Columns.ACTIONS_FOR_ENV in columns else Columns.ACTIONS
    for column, items in columns.items():
        for lane, agent, value in _entries(items, lanes):
            if column == for_env:
                memory.decisions[agent].action[lane] = value
            if column != Columns.ACTIONS_FOR_ENV:
                memory.lanes[lane].outputs.setdefault(column, {})[agent] = value


def _entries(items: Any, lanes: Mapping[str, int]) -> Iterator[tuple[int, AgentId, Any]]:
    """A column is keyed by episode and agent, unless one of the run's own pieces has listed it."""
    if isinstance(items, Mapping):
        for key, values in items.items():
            yield lanes[key[0]], key[1] if len(key) > 1 else SINGLE_AGENT, values[0]
        return
    for lane, item in zip(lanes.values(), items, strict=True):
        for agent, value in item.items() if isinstance(item, Mapping) else [(SINGLE_AGENT, item)]:
            yield lane, agent, value
