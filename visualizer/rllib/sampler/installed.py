"""Have the installed RLlib restore a run and play an episode, with none of our own inference."""

import copy
import pickle
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from ray.rllib.connectors.connector import ActionConnector
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.policy.policy import PolicySpec

from visualizer.adapters.factory import EnvFactory
from visualizer.core import SINGLE_AGENT, AgentId, Array
from visualizer.rllib.checkpoints.read import MODULES
from visualizer.rllib.local_ray import private_environment
from visualizer.rllib.merging import merged
from visualizer.rllib.new_stack.modules import no_deprecation_notes
from visualizer.rllib.old_stack.custom_model import with_plain_sizes
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.ray_internals import runner_pipeline, stop_updating
from visualizer.rllib.sampler.driver import EpisodeOver, RuledMapping, Sampler, restore_connectors
from visualizer.rllib.sampler.full_algorithm import ENV_NAME, algorithm_config
from visualizer.rllib.sampler.stored_config import FOR_PLAY, change_settings
from visualizer.system.randomness import IsolatedRandomState
from visualizer.user_code.registrations import registered


@dataclass
class SampledEpisode:
    """Everything that passed between RLlib and the env in one episode."""

    results: list[Any] = field(default_factory=list)  # of the reset, and of each step
    actions: list[Any] = field(default_factory=list)  # of each step, as the env got them
    # By step and agent: the policy, and the inputs of its action distribution if it has them.
    outputs: dict[tuple[int, AgentId], tuple[str, Array | None]] = field(default_factory=dict)
    is_single_agent: bool = False

    def add(self, result: Any, actions: Any, horizon: int) -> Any:
        """Keep a result of the env and RLlib's actions on it. Return those, or end the episode."""
        self.results.append(copy.deepcopy(result))
        if actions is None or len(self.actions) == horizon:
            raise EpisodeOver
        self.actions.append(copy.deepcopy(actions))
        return actions

    def note(self, agent: AgentId, policy: str, logits: Any) -> None:
        """Keep what a policy gave for the coming step."""
        key = len(self.actions), SINGLE_AGENT if self.is_single_agent else agent
        self.outputs[key] = str(policy), None if logits is None else np.array(logits)


def sample_episode(policies: PolicySet, env: EnvFactory, seed: int, horizon: int) -> SampledEpisode:
    """Play one episode with RLlib's own sampler, with exploration off and the filters frozen."""
    config = algorithm_config(policies, env)
    change_settings(config, {**FOR_PLAY, "explore": False})
    if rules := policies.options.policy_map:
        config.policy_mapping_fn = RuledMapping(config.policy_mapping_fn, rules)
    episode = SampledEpisode(is_single_agent=env.open().is_single_agent)
    build = _env_runner if policies.checkpoint.is_new_stack else _rollout_worker
    with private_environment(), no_deprecation_notes(), IsolatedRandomState(seed):
        with warnings.catch_warnings(action="ignore"):  # gymnasium warns of how RLlib uses it.
            sampler = Sampler(build(config, policies, episode))
        sampler.play_episode(seed, sampler.can_sample, partial(episode.add, horizon=horizon))
    return episode


def _env_runner(config: Any, policies: PolicySet, episode: SampledEpisode) -> Any:
    root = policies.checkpoint.root
    usual = SingleAgentEnvRunner if episode.is_single_agent else MultiAgentEnvRunner
    runner = (config.env_runner_cls or usual)(config=config)
    if episode.is_single_agent:
        runner.module.restore_from_path(root / MODULES / "default_policy")
    else:
        for name in runner.module.keys():  # noqa: SIM118
            runner.module[name].restore_from_path(root / MODULES / name)
    restore_connectors(runner, root)
    for piece in runner_pipeline(runner, "env_to_module").connectors:
        if isinstance(piece, MeanStdFilter):
            stop_updating(piece)
    runner_pipeline(runner, "module_to_env").connectors.append(_OutputRecorder(episode))
    return runner


class _OutputRecorder(ConnectorV2):  # type: ignore[misc]
    def __init__(self, episode: SampledEpisode) -> None:
        super().__init__()
        self._episode = episode

    def __call__(self, *, batch: Any, episodes: Any, **_: Any) -> Any:
        (logits,) = batch.get("action_dist_inputs", [None])
        if self._episode.is_single_agent:
            self._episode.note(SINGLE_AGENT, "default_policy", logits)
        else:
            for agent in batch["actions"][0]:
                self._episode.note(agent, episodes[0].module_for(agent), (logits or {}).get(agent))
        return batch


def _rollout_worker(config: Any, policies: PolicySet, episode: SampledEpisode) -> Any:
    states = {
        name: pickle.loads((folder / "policy_state.pkl").read_bytes())
        for name, folder in policies.checkpoint.policies.items()
    }
    config.policies = {
        name: _policy_spec(state, policies.options.config or {}) for name, state in states.items()
    }
    vars(config).update(
        policies_to_train=None, rollout_fragment_length=32, batch_mode="truncate_episodes"
    )
    default_class = config.algo_class.get_default_policy_class(config)
    worker = (config.env_runner_cls or RolloutWorker)(
        env_creator=registered("env_creator", ENV_NAME),
        default_policy_class=default_class,
        config=config,
    )
    for name, state in states.items():
        policy = worker.get_policy(name)
        policy.set_state(state)
        policy.agent_connectors.in_eval()
        policy.action_connectors.append(_ActionRecorder(name, episode))
    return worker


def _policy_spec(state: Mapping[str, Any], overrides: Mapping[str, Any]) -> Any:
    spec = PolicySpec.deserialize(state["policy_spec"])
    spec.observation_space = getattr(
        spec.observation_space, "original_space", spec.observation_space
    )
    spec.action_space = with_plain_sizes(spec.action_space)
    spec.config = merged(spec.config, overrides) | {"explore": False, "num_gpus": 0}
    return spec


class _ActionRecorder(ActionConnector):  # type: ignore[misc]
    def __init__(self, policy: str, episode: SampledEpisode) -> None:
        super().__init__(None)
        self._policy, self._episode = policy, episode

    def transform(self, data: Any) -> Any:
        self._episode.note(data.agent_id, self._policy, data.output[2].get("action_dist_inputs"))
        return data
