"""The user's own torch ModelV2, or rule-based Policy, run by the installed RLlib."""

import copy
import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
from ray.rllib.policy.sample_batch import SampleBatch
from ray.tune.registry import RLLIB_MODEL, _global_registry

from visualizer.core import Array, Space, UserError
from visualizer.loading.old_stack.actors import OldActor, greedy_output
from visualizer.loading.old_stack.reading import SavedPolicy
from visualizer.loading.pickles import Stored
from visualizer.loading.revival import revive
from visualizer.policies.actor import Output, Request, row_by_row
from visualizer.spaces import leaves

_KNOWN_INPUTS = re.compile(r"obs|prev_actions|prev_rewards|state_(in|out)_\d+")


def _preprocessed(space: Space) -> Any:
    return ModelCatalog.get_preprocessor_for_space(space).observation_space


class ModelActor(OldActor):
    def __init__(
        self,
        saved: SavedPolicy,
        observation_space: Space,
        action_space: Space,
        modules: Sequence[ModuleType],
    ) -> None:
        super().__init__(saved, observation_space, action_space)
        config = {**MODEL_DEFAULTS, **revive(saved.model, modules)}
        name = config["custom_model"]
        if any("/" in weight or weight == "flat" for weight in saved.arrays):
            raise UserError(
                f"Policy {saved.name!r} uses the TensorFlow model {name!r}, which cannot run here. "
                "Rebuild it in torch with visualizer.register_model (see docs/models.md), and "
                "pass --import with that module."
            )
        if (
            isinstance(name, str)
            and "." not in name
            and not _global_registry.contains(RLLIB_MODEL, name)
        ):
            raise UserError(
                f"Policy {saved.name!r} uses the custom model {name!r}, which is not registered. "
                "Pass --import with the module that registers it."
            )
        if saved.family == "SAC" or saved.config.get("num_atoms", 1) > 1:
            raise UserError(
                f"A custom ModelV2 under SAC or distributional DQN ({name!r}) is not supported."
            )
        self._model = self._build(config).eval()
        self._load_weights()
        if unknown := [
            key for key in self._model.view_requirements if not _KNOWN_INPUTS.fullmatch(key)
        ]:
            raise UserError(
                f"The model {name!r} asks for the trajectory view {unknown[0]!r}, which is not "
                "supported."
            )

    def _build(self, config: dict[str, Any]) -> Any:
        saved, outputs, extras = self.saved, self.sampler.width, {}
        if saved.family == "DQN":
            from ray.rllib.algorithms.dqn.dqn_torch_model import DQNTorchModel

            hiddens, dueling = saved.config.get("hiddens", [256]), saved.config.get("dueling", True)
            extras = {"model_interface": DQNTorchModel, "q_hiddens": hiddens, "dueling": dueling}
            if hiddens:
                outputs, config["no_final_linear"] = [256, *config["fcnet_hiddens"]][-1], True
        # RLlib would hand nn.LSTM a NumPy integer for this size, which torch rejects.
        action_space = copy.deepcopy(self.sampler.space)
        for leaf in leaves(action_space):
            if hasattr(leaf, "n"):
                leaf.n = int(leaf.n)
        config["_disable_preprocessor_api"] = False  # `_preprocess` always flattens
        space = _preprocessed(self.input_space)
        return ModelCatalog.get_model_v2(space, action_space, outputs, config, "torch", **extras)

    def _load_weights(self) -> None:
        try:
            self._model.load_state_dict({k: torch.tensor(v) for k, v in self.saved.arrays.items()})
        except RuntimeError as error:
            raise UserError(
                f"The weights of policy {self.saved.name!r} do not fit the custom model as it is "
                f"written now, on {self.observation_space} and {self.sampler.space}. {error}"
            ) from error

    def initial_state(self) -> Sequence[Array]:
        return [torch.as_tensor(part).detach().numpy() for part in self._model.get_initial_state()]

    @torch.no_grad()
    def forward(self, request: Request) -> Output:
        inputs, model = tree.map_structure(torch.from_numpy, request.inputs), self._model
        observations = inputs["observations"].float()
        batch = SampleBatch(
            obs=observations, prev_actions=inputs["prev_action"], prev_rewards=inputs["prev_reward"]
        )
        before = [torch.from_numpy(part) for part in request.state]
        logits, after = model(batch, before, torch.ones(len(observations), dtype=torch.int32))
        state = [part.numpy() for part in after]
        if self.saved.family == "DQN":
            scores = model.get_q_value_distributions(logits)[0]
            if model.dueling and len(model.value_module):
                scores = model.get_state_value(logits) + scores - scores.mean(dim=1, keepdim=True)
            return greedy_output(scores.numpy(), request.explain)._replace(state=state)
        return Output(logits.numpy(), None, state, self._value(request.explain))

    def _value(self, rows: Array) -> Array | None:
        try:
            return self._model.value_function().numpy()[rows] if len(rows) else None
        except NotImplementedError:
            return None


class RuleActor(OldActor):
    """A Policy class with no weights."""

    def __init__(
        self,
        saved: SavedPolicy,
        observation_space: Space,
        action_space: Space,
        modules: Sequence[ModuleType],
    ) -> None:
        super().__init__(saved, observation_space, action_space)
        stored = saved.policy_class
        found = (getattr(module, stored) for module in modules if hasattr(module, str(stored)))
        policy_class = revive(stored, modules) if isinstance(stored, Stored) else next(found, None)
        if policy_class is None:
            raise UserError(
                f"Policy {saved.name!r} has no weights, and its class {stored} was not found. Pass "
                "--import with the module that defines it, or use --policy-map to play without it."
            )
        plain = {key: value for key, value in saved.config.items() if not isinstance(value, Stored)}
        self._policy = policy_class(_preprocessed(observation_space), action_space, plain)

    def initial_state(self) -> Sequence[Array]:
        return [np.asarray(part) for part in self._policy.get_initial_state()]

    def forward(self, request: Request) -> Output:
        def act(inputs: Any, state: list[Array]) -> tuple[Any, list[Array]]:
            actions, state, _ = self._policy.compute_actions(
                inputs["observations"],
                state,
                prev_action_batch=inputs["prev_action"],
                prev_reward_batch=inputs["prev_reward"],
                explore=not request.greedy,
            )
            return actions, state

        spaces = [
            self.sampler.space,
            getattr(self._policy, "action_space_for_sampling", self.sampler.space),
        ]
        return row_by_row(act, request, spaces)
