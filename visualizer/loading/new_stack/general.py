"""The general policy: it runs the checkpoint's own connectors over RLlib's episode objects."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ray.rllib.connectors import env_to_module, module_to_env
from ray.rllib.core.columns import Columns
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from visualizer.core import SINGLE_AGENT, AgentId, BatchEnv, Decision, Decisions, Mask, Step
from visualizer.loading.new_stack.actors import ModuleActor
from visualizer.policies.actor import Request, choose, explanation, fill
from visualizer.policies.mapping import PolicyMap
from visualizer.randomness import Streams

# Episode objects keep every step. Training cuts them too, with a shorter lookback.
CUT_EVERY, LOOKBACK = 1000, 100


@dataclass(frozen=True)
class Pipelines:
    """The run's own pieces, before RLlib's default ones are added."""

    inbound: Any
    outbound: Any
    config: Mapping[str, Any]
    is_multi_agent: bool

    def completed(self, team: Any) -> tuple[Any, Any]:
        """Fresh copies, so that no chunk sees what another left in a connector."""
        inbound, outbound = copy.deepcopy((self.inbound.connectors, self.outbound.connectors))
        if self.config.get("add_default_connectors_to_env_to_module_pipeline", True):
            mapper = env_to_module.AgentToModuleMapping(
                rl_module_specs=set(team.keys()), agent_to_module_mapping_fn=None
            )
            inbound += [
                env_to_module.AddObservationsFromEpisodesToBatch(),
                env_to_module.AddTimeDimToBatchAndZeroPad(),
                env_to_module.AddStatesFromEpisodesToBatch(),
                *([mapper] if self.is_multi_agent else []),
                env_to_module.BatchIndividualItems(multi_agent=self.is_multi_agent),
                env_to_module.NumpyToTensor(),
            ]
        if self.config.get("add_default_connectors_to_module_to_env_pipeline", True):
            finisher = module_to_env.NormalizeAndClipActions(
                normalize_actions=self.config.get("normalize_actions", True),
                clip_actions=self.config.get("clip_actions", False),
            )
            action_space = (
                outbound[-1].action_space if outbound else self.outbound.input_action_space
            )
            finisher.recompute_output_action_space(None, action_space)
            outbound = [
                module_to_env.TensorToNumpy(),
                module_to_env.UnBatchToIndividualItems(),
                *([module_to_env.ModuleToAgentUnmapping()] if self.is_multi_agent else []),
                module_to_env.RemoveSingleTsTimeRankFromBatch(),
                *outbound,
                finisher,
            ]
        return inbound, outbound


@dataclass
class Memory:
    seeds: Sequence[int]
    explain: Mask
    streams: Streams
    inbound: list[Any]
    outbound: list[Any]
    episodes: dict[int, Any]  # by lane, while it is live
    outputs: dict[int, dict[str, dict[AgentId, Any]]]  # by lane, column and agent, of the last step


@dataclass(frozen=True)
class ConnectorPolicy:
    team: Any  # a MultiRLModule
    actors: Mapping[str, ModuleActor]
    pipelines: Pipelines
    mapping: PolicyMap
    env: BatchEnv
    greedy: bool

    def start(self, seeds: Sequence[int], explain: Mask | None = None) -> Memory:
        explain = np.zeros(len(seeds), bool) if explain is None else explain
        return Memory(
            seeds, explain, Streams(seeds, "policy"), *self.pipelines.completed(self.team), {}, {}
        )

    def act(self, step: Step, memory: Memory) -> Decisions:
        for lane, done in enumerate(step.done):
            if done:
                memory.episodes.pop(lane, None)
            else:
                self._bring_up_to_date(lane, step, memory)
        many = self.pipelines.is_multi_agent
        module = self.team if many else next(iter(self.team.values()))
        context = {
            "rl_module": module,
            "episodes": list(memory.episodes.values()),
            "explore": not self.greedy,
            "shared_data": {"vector_env_episodes_map": {}},
        }
        decisions: Decisions = {}
        memory.outputs = {lane: {} for lane in memory.episodes}
        if batch := _run(memory.inbound, {}, context):
            outputs = self._infer(module, batch)
            for name in outputs if many else self.actors:
                rows = self._rows(name, memory, context["shared_data"])
                pair = (batch[name], outputs[name]) if many else (batch, outputs)
                self._sample(name, *pair, rows, step.time, memory, decisions)
            self._hand_out(_run(memory.outbound, outputs, context), memory, decisions)
        return decisions

    @torch.no_grad()
    def _infer(self, module: Any, batch: dict[str, Any]) -> Any:
        if self.greedy or any(actor.is_q_network for actor in self.actors.values()):
            return module.forward_inference(dict(batch))
        return module.forward_exploration(dict(batch), t=0)

    def _rows(
        self, name: str, memory: Memory, shared: Mapping[str, Any]
    ) -> list[tuple[int, AgentId]]:
        """The lane and agent of each row in a module's batch."""
        if not self.pipelines.is_multi_agent:
            return [(lane, SINGLE_AGENT) for lane in memory.episodes]
        lanes = {episode.id_: lane for lane, episode in memory.episodes.items()}
        return [
            (lanes[episode], agent) for episode, agent in shared["memorized_map_structure"][name]
        ]

    @torch.no_grad()
    def _sample(
        self,
        name: str,
        batch: Any,
        outputs: dict[str, Any],
        rows: list[tuple[int, AgentId]],
        time: int,
        memory: Memory,
        decisions: Decisions,
    ) -> None:
        """RLlib's GetActions, with each episode's own random numbers."""
        actor, explain = self.actors[name], memory.explain[[lane for lane, _ in rows]]

        def luck(count: int) -> Any:
            return np.array(
                [memory.streams.uniform(agent, time, count)[lane] for lane, agent in rows]
            )

        request = Request(None, (), self.greedy, explain.nonzero()[0], luck)
        output = actor.interpret(batch, outputs, request)
        outputs[Columns.ACTIONS] = actor.with_time(choose(name, actor.sampler, output, request))
        details = explanation(actor.sampler, output, explain) if explain.any() else {}
        for row, (lane, agent) in enumerate(rows):
            if agent not in decisions:
                decisions[agent] = Decision(*np.empty((2, len(memory.seeds)), object))
            decisions[agent].policy[lane] = name
            fill(decisions[agent], lane, {key: values[row] for key, values in details.items()})

    def _hand_out(self, columns: Mapping[str, Any], memory: Memory, decisions: Decisions) -> None:
        lanes = {episode.id_: lane for lane, episode in memory.episodes.items()}
        for column, items in columns.items():
            for lane, agent, value in _entries(items, lanes):
                memory.outputs[lane].setdefault(column, {})[agent] = value
        for lane, outputs in memory.outputs.items():
            for agent, action in outputs.pop(
                Columns.ACTIONS_FOR_ENV, outputs.get(Columns.ACTIONS, {})
            ).items():
                decisions[agent].action[lane] = action

    def _bring_up_to_date(self, lane: int, step: Step, memory: Memory) -> None:
        news = {
            agent: each
            for agent, each in step.agents.items()
            if each.present[lane] or each.left[lane]
        }
        observations = {
            agent: each.observation[lane] for agent, each in news.items() if each.observed[lane]
        }
        infos = {agent: news[agent].info(lane) for agent in observations}
        if step.time == 0:
            memory.episodes[lane] = self._new_episode(memory.seeds[lane], observations, infos)
            return
        episode, outputs = memory.episodes[lane], memory.outputs[lane]
        actions = outputs.pop(Columns.ACTIONS, {})
        extras = {
            agent: {key: values[agent] for key, values in outputs.items() if agent in values}
            for agent in actions
        }
        rewards = dict.fromkeys(actions, 0.0) | {
            agent: float(each.reward[lane]) for agent, each in news.items() if each.present[lane]
        }
        if self.pipelines.is_multi_agent:
            left = {agent: True for agent, each in news.items() if each.left[lane]}
            episode.add_env_step(
                observations, actions, rewards, infos, terminateds=left, extra_model_outputs=extras
            )
        else:
            only = (values[SINGLE_AGENT] for values in (observations, actions, rewards, infos))
            episode.add_env_step(*only, extra_model_outputs=extras[SINGLE_AGENT])
        if step.time % CUT_EVERY == 0:
            lookback = max(LOOKBACK, self.pipelines.config.get("episode_lookback_horizon", 0))
            memory.episodes[lane] = episode.cut(len_lookback_buffer=lookback)

    def _new_episode(
        self, seed: int, observations: Mapping[AgentId, Any], infos: Mapping[AgentId, Any]
    ) -> Any:
        inbound = self.pipelines.inbound
        seen, done = inbound.input_observation_space, inbound.input_action_space
        if not self.pipelines.is_multi_agent:
            episode = SingleAgentEpisode(observation_space=seen, action_space=done)
            episode.add_env_reset(observations[SINGLE_AGENT], infos[SINGLE_AGENT])
            return episode
        episode = MultiAgentEpisode(
            observation_space=dict(seen.spaces),
            action_space=dict(done.spaces),
            agent_to_module_mapping_fn=lambda agent, _: self.mapping.choose(
                agent, seed, self.env.agents
            ),
        )
        episode.add_env_reset(observations=observations, infos=infos)
        return episode


def _run(
    pieces: Sequence[Any], batch: dict[str, Any], context: Mapping[str, Any]
) -> dict[str, Any]:
    for piece in pieces:
        batch = piece(batch=batch, metrics=None, **context)
    return batch


def _entries(items: Any, lanes: Mapping[str, int]) -> list[tuple[int, AgentId, Any]]:
    """Lane, agent and value of a column: keyed by episode, or listed if the user's piece did that."""
    if isinstance(items, Mapping):
        return [
            (lanes[key[0]], key[1] if len(key) > 1 else SINGLE_AGENT, values[0])
            for key, values in items.items()
        ]
    return [
        (lane, agent, value)
        for lane, item in zip(lanes.values(), items, strict=True)
        for agent, value in (item.items() if isinstance(item, Mapping) else [(SINGLE_AGENT, item)])
    ]
