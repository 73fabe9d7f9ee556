"""RLlib's sampler on the old API stack, and the loop of ES and ARS, which have none."""

import inspect
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..errors import Flag, UserError
from ..patching import find, has_gymnasium_api, is_before, replaced
from . import tf_draws
from .driver import Bookkeeping, Sampler, close_quietly, in_networks_terms

_SAMPLING = ("StochasticSampling", "SoftQ", "Random", "NoneType")  # kinds of exploration
_PROCESS = "_process_policy_eval_results"  # This is given the policies' outputs in every version.
_OUTPUTS = {
    **dict.fromkeys(("behaviour_logits", "action_dist_inputs"), "logits"),
    "q_values": "q_values",
    "vf_preds": "value",
}


def noting_sampler_arguments() -> Any:
    """Return the context in which a worker must be built, so that its loop can be started anew."""
    sampler_class = find("ray.rllib.evaluation.sampler:SyncSampler")
    start = sampler_class.__init__

    def note(sampler: Any, *args: Any, **kwargs: Any) -> None:
        start(sampler, *args, **kwargs)
        sampler.start_anew = lambda: start(sampler, *args, **kwargs)

    return replaced(sampler_class, __init__=note)


class RolloutWorkerSampler(Sampler):
    """Drives a RolloutWorker."""

    def __init__(self, worker: Any) -> None:
        super().__init__()
        self._worker, self.env = worker, _unwrapped(worker.env)
        self._policies = {name: worker.policy_map[name] for name in list(worker.policy_map.keys())}
        self.action_spaces = {name: each.action_space for name, each in self._policies.items()}
        self.can_sample = {
            name: type(getattr(policy, "exploration", None)).__name__ in _SAMPLING
            for name, policy in self._policies.items()
        }
        # At a soft horizon, RLlib plays on without a reset.
        if not (has_gymnasium_api() or worker.policy_config.get("soft_horizon")):
            limit = getattr(getattr(self.env, "spec", None), "max_episode_steps", None)
            self.horizon = getattr(worker.sampler, "horizon", None) or limit
        base = worker.async_env
        self._parts = [base, getattr(base, "vector_env", None), *getattr(base, "env_states", ())]
        own = [getattr(worker, "callbacks", None)]
        for policy in self._policies.values():
            own += [policy, getattr(policy, "model", None), getattr(policy, "exploration", None)]
            for way in ("agent_connectors", "action_connectors"):
                self._parts += getattr(getattr(policy, way, None), "connectors", ())
        self._own_state, self.users_parts = Bookkeeping(self._parts), own
        self._episodes: Any = {}  # RLlib's episode objects, in a sampler that has no connectors
        homes = (
            find("ray.rllib.evaluation.sampler"),
            find("ray.rllib.evaluation.env_runner_v2:EnvRunnerV2"),
        )
        self._notings = [
            (h, self._noting(getattr(h, _PROCESS))) for h in homes if hasattr(h, _PROCESS)
        ]
        self._rows: dict[str, list[Any]] = {}  # the agent in each row of each policy's batch

    def make_env(self) -> Any:
        """Close the env that was made last, and return a new one that is set up as in training."""
        worker, held = self._worker, self._worker.env
        names = ("make_sub_env_fn", "make_env_fn", "make_env")  # Each version has one of them.
        makers = (getattr(each, name, None) for name in names for each in [worker, *self._parts])
        close_quietly(self.env)
        made = next(filter(None, makers))(0)
        # A callback may have put another env in the worker.
        made, worker.env = _unwrapped(made if worker.env is held else worker.env), held
        # RLlib refers to its env from many places. From now on, all of them show the new one.
        self.env.__dict__ = made.__dict__
        return made

    def is_set_by_seed(self, greedy: "Collection[str]") -> bool:
        """Tell whether the seed of `begin` decides all that the policies draw."""
        sampling = (policy for name, policy in self._policies.items() if name not in greedy)
        return all(map(tf_draws.follows_numpy, sampling))

    def _sample(self, greedy: "Collection[str]") -> None:
        self._own_state.restore()
        tf_draws.seed_from_numpy()
        for name, policy in self._policies.items():
            if name in greedy and "explore" not in policy.config:
                raise UserError(
                    f"This Ray cannot turn exploration off. Drop {Flag('deterministic', True)}."
                )
            policy.config = {**policy.config, "explore": name not in greedy}
        self._worker.sampler.start_anew()
        for state in getattr(self._worker.async_env, "env_states", ()):
            if getattr(state, "initialized", True):  # Early versions reset the env as they make it.
                state.reset()
        while True:
            self._worker.sample()

    def _recorders(self) -> "list[Any]":
        self._rows = {}
        return [replaced(home, **{_PROCESS: noting}) for home, noting in self._notings]

    def _noting(self, process: Any) -> Any:
        signature = inspect.signature(process)

        def note(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            self._episodes = given.get("active_episodes", {})
            for policy, rows in given["to_eval"].items():
                self._rows[policy] = [row.agent_id for row in rows]
                extras = given["eval_results"][policy][2]
                for key in (key for key in _OUTPUTS if extras.get(key) is not None):
                    for agent, value in zip(self._rows[policy], extras[key]):
                        self.outputs.setdefault(agent, {})[_OUTPUTS[key]] = value
            return process(*args, **kwargs)

        return note

    def note_taken(self, agent: Any, action: Any) -> None:
        """Replace an agent's latest action in RLlib's record, since the env was given another."""
        for name, agents in self._rows.items():
            policy = self._policies[name]
            # RLlib has an id of its own for a single agent.
            for key in (each for each in agents if agent is None or each == agent):
                own = in_networks_terms(action, policy.action_space, policy.config)
                for episode in self._episodes.values():
                    episode._set_last_action(key, own)
                for connector in getattr(
                    getattr(policy, "agent_connectors", None), "connectors", ()
                ):
                    for latest in getattr(connector, "_states", {}).values():
                        latest[key] = (own, *latest[key][1:])

    def add_values(self) -> None:
        """Add the estimates of a critic that RLlib does not ask as it samples, as in IMPALA."""
        for name, agents in self._rows.items():
            policy = self._policies[name]
            if "vf_loss_coeff" in policy.config and "value" not in self.outputs.get(agents[0], {}):
                with suppress(Exception):  # Only a torch model keeps its last pass.
                    for agent, value in zip(agents, policy.model.value_function().tolist()):
                        self.outputs.setdefault(agent, {})["value"] = value


def _unwrapped(env: Any) -> Any:
    while type(env).__name__ == "NormalizeActionWrapper":  # RLlib's own, before Ray 1.5
        env = env.env
    return env


class EvolvedSampler(Sampler):
    """Steps the env of ES or ARS."""

    def __init__(self, algorithm: Any) -> None:
        super().__init__()
        self._algorithm, self.env = algorithm, None
        # Their distribution has no spread over a Box, and is always sampled over anything else.
        self.can_sample = {"default_policy": not hasattr(self.make_env().action_space, "low")}

    def make_env(self) -> Any:
        """Close the env that was made last, and return a new one."""
        close_quietly(self.env)
        context = find("ray.rllib.env.env_context:EnvContext")
        self.env = self._algorithm.env_creator(context(self._algorithm.config["env_config"], 0))
        return self.env

    def is_set_by_seed(self, greedy: "Collection[str]") -> bool:
        """Tell whether the seed of `begin` decides all that the policy draws."""
        return bool(greedy) or tf_draws.follows_numpy(self._algorithm.policy)

    def _sample(self, greedy: "Collection[str]") -> None:
        if greedy and self.can_sample["default_policy"]:
            raise UserError(
                f"ES and ARS always sample discrete actions. Drop {Flag('deterministic', True)}."
            )
        tf_draws.seed_from_numpy()
        act = self._algorithm.policy.compute_actions
        observation = self.env.reset()
        observation = observation[0] if has_gymnasium_api() else observation
        while True:
            if is_before(1, 0):
                action = act(observation, update=False)[0]
            else:
                action = act([observation], update=False)[0][0]
            observation = self.env.step(action)[0]
