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

from visualizer.checkpoints.unpickle import Pickled
from visualizer.core import Array, Space
from visualizer.errors import UserError
from visualizer.policies.model import ModelInput, ModelOutput, row_by_row
from visualizer.restore.old_stack.models import OldStackModel, greedy_output
from visualizer.restore.old_stack.policy_state import PolicyState
from visualizer.restore.ray_internals import registered
from visualizer.restore.rebuild import rebuild
from visualizer.spaces import leaves

_KNOWN_INPUTS = re.compile(r"obs|prev_actions|prev_rewards|state_(in|out)_\d+")


def _preprocessed(space: Space) -> Any:
    return ModelCatalog.get_preprocessor_for_space(space).observation_space


class CustomModelV2(OldStackModel):
    """The user's torch ModelV2, built by RLlib's catalog."""

    def __init__(
        self,
        policy: PolicyState,
        observation_space: Space,
        action_space: Space,
        modules: Sequence[ModuleType],
    ) -> None:
        super().__init__(policy, observation_space, action_space)
        config = {**MODEL_DEFAULTS, **rebuild(policy.model, modules)}
        name = config["custom_model"]
        if any("/" in weight or weight == "flat" for weight in policy.arrays):
            raise UserError(
                f"Policy {policy.name!r} uses the TensorFlow model {name!r}, which cannot run "
                "here. Rebuild it in torch with visualizer.register_model (see docs/models.md), "
                "and pass --import with that module."
            )
        if isinstance(name, str) and "." not in name and not registered("rllib_model", name):
            raise UserError(
                f"Policy {policy.name!r} uses the custom model {name!r}, which is not registered. "
                "Pass --import with the module that registers it."
            )
        if policy.head == "sac" or policy.config.get("num_atoms", 1) > 1:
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
        policy, outputs, extras = self.policy, self.distribution.width, {}
        if policy.head == "q_values":
            from ray.rllib.algorithms.dqn.dqn_torch_model import DQNTorchModel

            hiddens, dueling = (
                policy.config.get("hiddens", [256]),
                policy.config.get("dueling", True),
            )
            extras = {"model_interface": DQNTorchModel, "q_hiddens": hiddens, "dueling": dueling}
            if hiddens:
                outputs, config["no_final_linear"] = [256, *config["fcnet_hiddens"]][-1], True
        # RLlib would hand nn.LSTM a NumPy integer for this size, which torch rejects.
        action_space = copy.deepcopy(self.distribution.space)
        for leaf in leaves(action_space):
            if hasattr(leaf, "n"):
                leaf.n = int(leaf.n)
        config["_disable_preprocessor_api"] = False  # `_preprocess` always flattens
        space = _preprocessed(self.input_space)
        return ModelCatalog.get_model_v2(space, action_space, outputs, config, "torch", **extras)

    def _load_weights(self) -> None:
        try:
            self._model.load_state_dict({k: torch.tensor(v) for k, v in self.policy.arrays.items()})
        except RuntimeError as error:
            raise UserError(
                f"The weights of policy {self.policy.name!r} do not fit the custom model as it is "
                f"written now, on {self.observation_space} and {self.distribution.space}. {error}"
            ) from error

    def initial_state(self) -> Sequence[Array]:
        """Return the model's initial state."""
        return [torch.as_tensor(part).detach().numpy() for part in self._model.get_initial_state()]

    @torch.no_grad()
    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Run the model on a batch."""
        inputs, model = tree.map_structure(torch.from_numpy, model_input.inputs), self._model
        observations = inputs["observations"].float()
        batch = SampleBatch(
            obs=observations, prev_actions=inputs["prev_action"], prev_rewards=inputs["prev_reward"]
        )
        before = [torch.from_numpy(part) for part in model_input.state]
        logits, after = model(batch, before, torch.ones(len(observations), dtype=torch.int32))
        state = [part.numpy() for part in after]
        if self.policy.head == "q_values":
            scores = model.get_q_value_distributions(logits)[0]
            if model.dueling and len(model.value_module):
                scores = model.get_state_value(logits) + scores - scores.mean(dim=1, keepdim=True)
            return greedy_output(scores.numpy(), model_input.explain)._replace(state=state)
        return ModelOutput(logits.numpy(), None, state, self._value(model_input.explain))

    def _value(self, rows: Array) -> Array | None:
        try:
            return self._model.value_function().numpy()[rows] if len(rows) else None
        except NotImplementedError:
            return None


class RuleBasedPolicy(OldStackModel):
    """A Policy class with no weights."""

    def __init__(
        self,
        policy: PolicyState,
        observation_space: Space,
        action_space: Space,
        modules: Sequence[ModuleType],
    ) -> None:
        super().__init__(policy, observation_space, action_space)
        stored = policy.policy_class
        found = (getattr(module, stored) for module in modules if hasattr(module, str(stored)))
        policy_class = (
            rebuild(stored, modules) if isinstance(stored, Pickled) else next(found, None)
        )
        if policy_class is None:
            raise UserError(
                f"Policy {policy.name!r} has no weights, and its class {stored} was not found. "
                "Pass --import with the module that defines it, or play without it by --policy-map."
            )
        plain = {
            key: value for key, value in policy.config.items() if not isinstance(value, Pickled)
        }
        self._rule = policy_class(_preprocessed(observation_space), action_space, plain)

    def initial_state(self) -> Sequence[Array]:
        """Return the policy's initial state."""
        return [np.asarray(part) for part in self._rule.get_initial_state()]

    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Ask the policy for each row's action."""

        def act(inputs: Any, state: list[Array]) -> tuple[Any, list[Array]]:
            actions, state, _ = self._rule.compute_actions(
                inputs["observations"],
                state,
                prev_action_batch=inputs["prev_action"],
                prev_reward_batch=inputs["prev_reward"],
                explore=not model_input.greedy,
            )
            return actions, state

        spaces = [
            self.distribution.space,
            getattr(self._rule, "action_space_for_sampling", self.distribution.space),
        ]
        return row_by_row(act, model_input, spaces)
