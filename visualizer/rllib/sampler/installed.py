"""Have the installed RLlib restore a run and play an episode, with none of our own inference."""

import copy
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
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
from visualizer.policies.globs import matches
from visualizer.rllib.checkpoints.read import MODULES
from visualizer.rllib.checkpoints.run_config import merged
from visualizer.rllib.local_ray import private_environment
from visualizer.rllib.new_stack.modules import no_deprecation_notes
from visualizer.rllib.old_stack.custom_model import with_plain_sizes
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.ray_internals import runner_pipeline, stop_updating
from visualizer.rllib.sampler.full_algorithm import (
    ENV_NAME,
    algorithm_config,
    restore_connectors,
)
from visualizer.system.randomness import IsolatedRandomState
from visualizer.user_code.registrations import registered


@dataclass
class SampledEpisode:
    """All that passed between RLlib and the env."""

    results: list[Any] = field(default_factory=list)  # of the reset, and of each step
    actions: list[Any] = field(default_factory=list)  # of each step, as the env got them
    # By step and agent: the policy, and the inputs of its action distribution if it has them.
    outputs: dict[tuple[int, AgentId], tuple[str, Array | None]] = field(default_factory=dict)
    is_single_agent: bool = False

    def note(self, agent: AgentId, policy: str, logits: Any) -> None:
        """Keep what a policy gave for the coming step."""
        key = len(self.actions), SINGLE_AGENT if self.is_single_agent else agent
        self.outputs[key] = str(policy), None if logits is None else np.array(logits)


class _EpisodeOver(BaseException):
    """Stops the sampler, which would catch a plain Exception and go on."""


def sample_episode(policies: PolicySet, env: EnvFactory, seed: int, horizon: int) -> SampledEpisode:
    """Play one episode with RLlib's own sampler, with exploration off and the filters frozen."""
    config = algorithm_config(policies, env)
    vars(config).update(explore=False, num_envs_per_env_runner=1, disable_env_checking=True)
    if rules := policies.options.policy_map:
        config.policy_mapping_fn = _with_rules(rules, config.policy_mapping_fn)
    episode = SampledEpisode(is_single_agent=env.open().is_single_agent)
    with private_environment(), no_deprecation_notes(), IsolatedRandomState(seed):
        is_new_stack = policies.checkpoint.is_new_stack
        build = _env_runner if is_new_stack else _rollout_worker
        with warnings.catch_warnings(action="ignore"):  # gymnasium's, about RLlib's use of it
            sample, instance = build(config, policies, episode)
        with _recording(instance, episode, seed, horizon), suppress(_EpisodeOver):
            sample()
            while not is_new_stack:  # A RolloutWorker plays a fixed number of steps at a time.
                sample()
        instance.close()
    return episode


def _with_rules(rules: Mapping[str, str], function: Callable[..., Any]) -> Callable[..., Any]:
    def mapping(agent: AgentId, *args: Any, **kwargs: Any) -> Any:
        ruled = (policy for pattern, policy in rules.items() if matches(agent, pattern))
        return next(ruled, None) or function(agent, *args, **kwargs)

    return mapping


@contextmanager
def _recording(env: Any, episode: SampledEpisode, seed: int, horizon: int) -> Iterator[None]:
    """Stand between RLlib and this one env object, and end play with the episode."""
    reset, step = env.reset, env.step

    def recorded_reset(**_: Any) -> Any:
        if episode.actions:
            raise _EpisodeOver
        result = reset(seed=seed)
        episode.results[:] = [copy.deepcopy(result)]
        return result

    def recorded_step(actions: Any) -> Any:
        episode.actions.append(copy.deepcopy(actions))
        result = step(actions)
        episode.results.append(copy.deepcopy(result))
        flags = (flag.get("__all__") if isinstance(flag, dict) else flag for flag in result[2:4])
        if any(flags) or len(episode.actions) == horizon:
            raise _EpisodeOver
        return result

    vars(env).update(reset=recorded_reset, step=recorded_step)
    try:
        yield
    finally:
        del env.reset, env.step


def _env_runner(
    config: Any, policies: PolicySet, episode: SampledEpisode
) -> tuple[Callable[[], Any], Any]:
    """Return a function that samples, and the env that it steps."""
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
    return partial(runner.sample, num_episodes=1, explore=False), runner.env.unwrapped.envs[0]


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


def _rollout_worker(
    config: Any, policies: PolicySet, episode: SampledEpisode
) -> tuple[Callable[[], Any], Any]:
    """Return a function that samples, and the env that it steps."""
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
        policy.config["explore"] = False
        policy.agent_connectors.in_eval()
        policy.action_connectors.append(_ActionRecorder(name, episode))
    return worker.sample, worker.env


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
