"""RLlib's sampler on the current API stack."""

import copy
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..patching import find, replaced
from ..randomness import IsolatedRandomState
from .driver import Sampler, in_networks_terms


class EnvRunnerSampler(Sampler):
    """Drives an EnvRunner."""

    def __init__(self, runner: Any, critics: Any, *, learns_q_values: bool) -> None:
        """`critics` is the learner's module, since the runner's own has no value function."""
        super().__init__()
        self._runner, self._critics, self._learns_q_values = runner, critics, learns_q_values
        self._is_multi_agent, self.env = hasattr(runner.module, "keys"), _only_env(runner)
        self._modules = {"default_policy": runner.module}
        if self._is_multi_agent:
            self._modules = {name: runner.module[name] for name in runner.module.keys()}  # noqa: SIM118
        self.can_sample = dict.fromkeys(self._modules, not learns_q_values)
        self.action_spaces = {
            name: getattr(each, "action_space", None) for name, each in self._modules.items()
        }
        modules = [runner.module, *self._modules.values()]
        parts = [part for each in modules for part in getattr(each, "modules", list)()]
        callbacks = (
            runner._callbacks if isinstance(runner._callbacks, list) else [runner._callbacks]
        )
        pieces = [*runner._env_to_module.connectors, *runner._module_to_env.connectors]
        self.users_parts = [*modules, *parts, *callbacks, *pieces]
        self._recorded: Any = None  # the actions that RLlib is about to enter in its episode
        self._inputs: dict[str, Any] = {}
        self._rows: dict[str, list[Any]] = {}  # the agent in each row of each module's batch
        self._critic_states: dict[Any, Any] = {}

    def make_env(self) -> Any:
        """Close the env that was made last, and return a new one that is set up as in training."""
        self._runner.make_env()
        self.env = _only_env(self._runner)
        return self.env

    def _sample(self, greedy: "Collection[str]") -> None:
        self._critic_states = {}
        self._runner.sample(num_episodes=1, explore=not greedy)

    def _recorders(self) -> "list[Any]":
        to_module, to_env = self._runner._env_to_module, self._runner._module_to_env

        def note_inputs(**keywords: Any) -> Any:
            batch = to_module(**keywords)
            by_module = batch if self._is_multi_agent else {"default_policy": batch}
            self._inputs = {name: copy.copy(each) for name, each in (by_module or {}).items()}
            if self._is_multi_agent:
                rows = (keywords.get("shared_data") or {}).get("memorized_map_structure") or {}
                self._rows = {name: [agent for _, agent in each] for name, each in rows.items()}
            return batch

        def note_outputs(**keywords: Any) -> Any:
            batch = to_env(**keywords)
            self._recorded = batch.get("actions")
            if self._recorded is not None and "actions_for_env" not in batch:
                batch["actions_for_env"] = copy.deepcopy(self._recorded)
            for column, name in (("action_dist_inputs", "logits"), ("qf_preds", "q_values")):
                for given in batch.get(column, ())[:1]:
                    for agent, value in (given if self._is_multi_agent else {0: given}).items():
                        self.outputs.setdefault(agent, {})[name] = value
            return batch

        pipelines = _Recording(to_module, note_inputs), _Recording(to_env, note_outputs)
        return [replaced(self._runner, _env_to_module=pipelines[0], _module_to_env=pipelines[1])]

    def note_taken(self, agent: Any, action: Any) -> None:
        """Replace an agent's latest action in RLlib's record, since the env was given another."""
        owners = (name for name, agents in self._rows.items() if agent in agents)
        space = self.action_spaces.get(next(owners, "default_policy"))
        action = in_networks_terms(action, space, vars(self._runner.config))
        if self._is_multi_agent:
            self._recorded[0][agent] = action
        else:
            tree = find("tree")
            for column, part in zip(tree.flatten(self._recorded), tree.flatten(action)):
                column[0] = part

    def add_values(self) -> None:
        """Add the critic's estimates to `outputs`. An episode needs this on every step."""
        for name, batch in self._inputs.items():
            agents = self._rows.get(name, []) if self._is_multi_agent else [0]
            # A critic may need inputs that only the learner's connectors add.
            with suppress(Exception), find("torch").no_grad():
                key = "q_values" if self._learns_q_values else "value"
                estimates = IsolatedRandomState(0).call(
                    self._estimate, self._critics[name], batch, agents
                )
                for agent, estimate in zip(agents, estimates):
                    self.outputs.setdefault(agent, {})[key] = estimate.numpy().squeeze()

    def _estimate(self, critic: Any, batch: Any, agents: "list[Any]") -> Any:
        critic.eval()
        if self._learns_q_values:
            return critic.compute_q_values(batch)["qf_preds"]
        if not critic.is_stateful():
            return critic.compute_values(batch)
        torch, tree = find("torch"), find("tree")
        first = tree.map_structure(torch.as_tensor, critic.get_initial_state())
        states = [self._critic_states.get(agent, first) for agent in agents]
        batch = {**batch, "state_in": tree.map_structure(lambda *rows: torch.stack(rows), *states)}
        output = critic.forward_train(dict(batch))
        for row, agent in enumerate(agents):
            self._critic_states[agent] = tree.map_structure(
                lambda part, row=row: part[row], output["state_out"]
            )
        return critic.compute_values(batch, embeddings=output.get("embeddings"))


class _Recording:
    """Stands in for a connector pipeline, and sends its calls through `call`."""

    def __init__(self, pipeline: Any, call: Any) -> None:
        self._pipeline, self._call = pipeline, call

    def __call__(self, **keywords: Any) -> Any:
        return self._call(**keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pipeline, name)


def _only_env(runner: Any) -> Any:
    is_vector = hasattr(runner.env, "num_envs")
    envs = getattr(runner.env.unwrapped, "envs", None) if is_vector else None
    return envs[0] if envs else runner.env


def restore_connectors(runner: Any, checkpoint: Path) -> None:
    """Restore the state of both connector pipelines of an EnvRunner."""
    for way in ("env_to_module", "module_to_env"):
        # If training had no local env runner, they lie at the top of the checkpoint.
        for folder in (checkpoint, checkpoint / "env_runner"):
            if (folder / f"{way}_connector").is_dir():
                getattr(runner, f"_{way}").restore_from_path(str(folder / f"{way}_connector"))
