"""The user's own torch ModelV2, built and called by the installed RLlib."""

import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from typing_extensions import override

from visualizer.core import Array, Space
from visualizer.errors import Flag, NotRegistered, UserError
from visualizer.policies.distributions import ActionDistribution
from visualizer.policies.model import ModelInput, ModelOutput
from visualizer.portable.patching import plain_lstm_sizes
from visualizer.portable.scripts.imports import registered
from visualizer.portable.scripts.placeholders import check_bases
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.rebuild import rebuild
from visualizer.user_code.registrations import needs_registration

_KNOWN_VIEWS = re.compile(r"obs|prev_actions|prev_rewards|state_(in|out)_\d+")


def network_space(policy: PolicyState, space: Space) -> Any:
    """Return the observation space that RLlib hands to a policy and its model."""
    space = policy.input_space(space)
    return (
        ModelCatalog.get_preprocessor_for_space(
            space, {**MODEL_DEFAULTS, **policy.model}
        ).observation_space
        if policy.preprocesses
        else space
    )


def model_config(policy: PolicyState, modules: Sequence[ModuleType]) -> dict[str, Any]:
    """Return a policy's model config for the installed RLlib. Refuse an unregistered model."""
    config = {**MODEL_DEFAULTS, **rebuild(policy.model, modules)}
    name = config["custom_model"]
    model_class = registered("rllib_model", name) if needs_registration(name) else name
    check_bases(model_class)
    if name and not model_class:
        raise NotRegistered(
            f"Policy {policy.name!r} uses the custom model {name!r}, which is not registered.",
            "model",
            name,
        )
    # RLlib copies these keys from the top level of the config, and some versions do not store the
    # copies.
    for key in ("_disable_preprocessor_api", "_disable_action_flattening"):
        config[key] = bool(config.get(key) or policy.config.get(key))
    return config


def input_batch(policy: PolicyState, inputs: dict[str, Any]) -> dict[str, Any]:
    """Return encoded inputs under the names, and in the form, that RLlib's sampler gives them."""
    action = inputs["prev_action"]
    if isinstance(action, dict | tuple) and not policy.config.get("_disable_action_flattening"):
        action = np.concatenate([part.reshape(len(part), -1) for part in tree.flatten(action)], 1)
    return {
        "obs": inputs["observations"],
        "prev_actions": action,
        "prev_rewards": inputs["prev_reward"],
    }


def check_views(policy: PolicyState, model: Any) -> None:
    """Refuse a model that asks for more of the trajectory than the last step."""
    for key, view in model.view_requirements.items():
        usual_shift = -1 if key.startswith(("prev_", "state_in")) else 0
        if not _KNOWN_VIEWS.fullmatch(key) or str(view.shift) != str(usual_shift):
            raise UserError(
                f"The model of policy {policy.name!r} asks for the trajectory view {key!r} with "
                f"shift {view.shift}, which is not supported."
            )


@plain_lstm_sizes()
def build_custom_model(
    policy: PolicyState,
    observation_space: Space,
    action_space: Space,
    modules: Sequence[ModuleType],
) -> Any:
    """Build a policy's `custom_model` with RLlib's catalog, and load its weights."""
    if policy.is_tensorflow:
        raise UserError(
            f"Policy {policy.name!r} uses the TensorFlow model {policy.model['custom_model']!r}, "
            "which cannot run here. Rebuild it in torch with visualizer.register_model (see "
            f"docs/models.md), and pass {Flag('imports')} with that module."
        )
    config, extras = model_config(policy, modules), {}
    if policy.head == "sac" or policy.config.get("num_atoms", 1) > 1:
        raise UserError(
            f"A custom ModelV2 under SAC or distributional DQN ({config['custom_model']!r}) is not "
            "supported."
        )
    outputs = ActionDistribution(action_space).width
    if policy.head == "q_values":
        from ray.rllib.algorithms.dqn.dqn_torch_model import DQNTorchModel

        hiddens, dueling = policy.config.get("hiddens", [256]), policy.config.get("dueling", True)
        extras = {"model_interface": DQNTorchModel, "q_hiddens": hiddens, "dueling": dueling}
        if hiddens:
            outputs, config["no_final_linear"] = [256, *config["fcnet_hiddens"]][-1], True
    spaces = network_space(policy, observation_space), action_space
    model = ModelCatalog.get_model_v2(*spaces, outputs, config, "torch", **extras)
    load_weights(policy, model)
    return model


def load_weights(policy: PolicyState, model: Any) -> None:
    """Load a policy's weights into its ModelV2, which must have a place for every weight."""
    wanted = model.state_dict()
    weights = {
        name: torch.tensor(values)
        for name, values in policy.arrays.items()
        if name in wanted or not name.startswith("_curiosity_")
    }
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise UserError(
            f"The weights of policy {policy.name!r} do not fit the custom model as it is written "
            f"now, on {model.obs_space} and {model.action_space}. {error}"
        ) from error


class ModelV2Model(OldStackModel):
    """Runs a torch ModelV2 on batches."""

    def __init__(
        self, policy: PolicyState, observation_space: Space, action_space: Space, model: Any
    ) -> None:
        super().__init__(policy, observation_space, action_space)
        check_views(policy, model)
        self._model = model.eval()

    @override
    def initial_state(self) -> Sequence[Array]:
        return [torch.as_tensor(part).detach().numpy() for part in self._model.get_initial_state()]

    @override
    @torch.no_grad()
    def forward(self, model_input: ModelInput) -> ModelOutput:
        model = self._model
        batch = convert_to_torch_tensor(input_batch(self.policy, model_input.inputs))
        before = [torch.from_numpy(part) for part in model_input.state]
        # Unlike len(), shape leaves the batch size of an exported graph free.
        lengths = torch.ones(tree.flatten(batch["obs"])[0].shape[0], dtype=torch.int32)
        scores, after = model(SampleBatch(batch), before, lengths)
        value = None
        if self.policy.head == "q_values":
            features, scores = scores, model.get_q_value_distributions(scores)[0]
            if model.dueling and len(model.value_module):
                # Actions that are masked with -inf stay out of the mean.
                mean = scores.nan_to_num(neginf=torch.nan).nanmean(dim=1, keepdim=True)
                scores = model.get_state_value(features) + scores - mean
        else:
            value = self._value(model_input.explain)
        output = ModelOutput(scores.numpy(), None, [part.numpy() for part in after], value)
        return self.explore(output, model_input)

    def _value(self, rows: Array) -> Array | None:
        try:
            return self._model.value_function().numpy()[rows] if len(rows) else None
        except NotImplementedError:
            return None
