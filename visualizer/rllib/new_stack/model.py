"""An RLModule as a `PolicyModel`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
import tree
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.algorithms.sac.default_sac_rl_module import DefaultSACRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch import torch_distribution as torch_distribution
from ray.rllib.core.models.base import ENCODER_OUT
from ray.rllib.core.rl_module.apis import QNetAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from visualizer.core import AgentId, AgentSpec, Array, Space
from visualizer.policies.distributions import ActionDistribution, clip, unsquash
from visualizer.policies.model import (
    Encoder,
    ModelInput,
    ModelOutput,
    choose,
    row_by_row,
    take_rows,
)
from visualizer.portable.patching import is_users_module
from visualizer.portable.state.fresh import goes_on
from visualizer.rllib.overrides import overridden_in
from visualizer.rllib.ray_internals import bound_arguments, forwards_of
from visualizer.spaces.batches import leaves, map_arrays

_BUILT_IN_DISTRIBUTIONS = (
    torch_distribution.TorchCategorical,
    torch_distribution.TorchDiagGaussian,
    torch_distribution.TorchMultiCategorical,
    torch_distribution.TorchMultiDistribution,
    torch_distribution.TorchSquashedGaussian,
)
_SWITCHING = ("train", "eval", "forward_inference", "forward_exploration")


def to_numpy(batch: Any) -> Any:
    """Convert every tensor in a nested batch."""
    return map_arrays(_to_array, batch)


def _to_array(values: Any) -> Array:
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    # A learned initial state is a parameter, which has to be detached.
    return (values.detach() if values.requires_grad else values).numpy()


def acts_by_q_values(module: Any, config: Mapping[str, Any]) -> bool:
    """Tell whether a module acts by its Q values. SAC has them too, but only as a critic."""
    is_sac = isinstance(module, DefaultSACRLModule) or "target_entropy" in config
    return isinstance(module, QNetAPI) and not is_sac


def _to_tensor(values: Array) -> torch.Tensor:
    tensor = torch.from_numpy(values)
    is_converted = tensor.dtype is not torch.float32 and tensor.is_floating_point()
    return tensor.float() if is_converted else tensor


@dataclass(frozen=True)
class RLModuleModel:
    """Runs one RLModule on batches."""

    module: Any
    config: Mapping[str, Any]
    encoder: Callable[[AgentId, AgentSpec], Encoder]
    has_critic_weights: bool
    sampled_steps: int  # the env steps of training, on which a module's exploration may depend

    @cached_property
    def distribution(self) -> ActionDistribution:
        """What turns the module's logits into actions."""
        is_squashed = self._distribution is torch_distribution.TorchSquashedGaussian
        return ActionDistribution(
            self.module.action_space, "when sampling" if is_squashed else "never"
        )

    @cached_property
    def is_q_network(self) -> bool:
        """Whether the module acts by its Q values."""
        return acts_by_q_values(self.module, self.config)

    @cached_property
    def is_stateful(self) -> bool:
        """Whether the module is recurrent."""
        return bool(self.module.is_stateful())

    @property
    def unsquashes(self) -> bool:
        """Whether actions are mapped from [-1, 1] to their bounds."""
        return bool(self.config.get("normalize_actions", True))

    def initial_state(self) -> Sequence[Array]:
        """Return the module's initial state, as a flat list."""
        return list(tree.flatten(self._initial_state))

    def for_env(self, leaf: Space, action: Array) -> Array:
        """Unsquash or clip one part of the actions, as the config says."""
        if self.unsquashes:
            return unsquash(leaf, action)
        return clip(leaf, action) if self.config.get("clip_actions") else action

    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Run the module on a batch."""
        with torch.set_grad_enabled(False):  # This is quicker than `no_grad`.
            if self.is_rule_based:
                return row_by_row(self._follow_rule, model_input, self.distribution.space)
            batch = self._batch(model_input.inputs, model_input.state)
            outputs = self.call(self.actor, batch, model_input.greedy)
            return self.interpret(batch, outputs, model_input)

    def interpret(
        self, batch: Any, outputs: Mapping[str, Any], model_input: ModelInput
    ) -> ModelOutput:
        """Read logits or actions, state and values from what the module gave for `batch`."""
        has_state = Columns.STATE_OUT in outputs
        state = tree.flatten(to_numpy(outputs[Columns.STATE_OUT])) if has_state else []
        logits, actions = outputs.get(Columns.ACTION_DIST_INPUTS), outputs.get(Columns.ACTIONS)
        if actions is None and logits is not None and self._distribution is None:
            actions = self._draw_from_custom_distribution(logits, model_input)
        value = self._value(batch, model_input.explain)
        if actions is not None:
            return ModelOutput(actions=self.without_time(actions), state=state, value=value)
        logits = None if logits is None else self.without_time(logits)
        return ModelOutput(logits, state=state, value=value)

    def log_probability(self, outputs: Mapping[str, Any], greedy: bool) -> Any:
        """Return what RLlib's GetActions adds to `outputs` as the actions' log probability."""
        get_class = getattr(
            self.module, f"get_{'inference' if greedy else 'exploration'}_action_dist_cls"
        )
        distribution = get_class().from_logits(outputs[Columns.ACTION_DIST_INPUTS])
        actions = tree.map_structure(torch.as_tensor, outputs[Columns.ACTIONS])
        return (distribution.to_deterministic() if greedy else distribution).logp(actions)

    def _batch(self, inputs: Any, state: Sequence[Array]) -> dict[str, Any]:
        batch = {Columns.OBS: map_arrays(_to_tensor, self.with_time(inputs))}
        if self.is_stateful:
            tensors = list(map(_to_tensor, state))
            batch[Columns.STATE_IN] = tree.unflatten_as(self._initial_state, tensors)
        return batch

    def call(self, module: Any, batch: dict[str, Any], greedy: bool) -> Any:
        """Run this module, a copy of it, or the multi-module that holds it."""
        # RLlib's public methods only add a slow call of `eval`, which is rarely needed.
        is_plain = module is self.actor and self._has_plain_modes
        inference, exploration = forwards_of(module, are_inner=is_plain and _is_in_eval(module))
        return inference(dict(batch)) if greedy else exploration(dict(batch), t=self.sampled_steps)

    def _follow_rule(self, one: ModelInput, seed: int) -> ModelOutput:
        """Run a rule-based module. It may keep state, so outside real play it is copied."""
        ((_, episode),) = one.rows()
        if id(self) not in episode.objects:
            episode.objects[id(self)] = self.module if goes_on() else copy.deepcopy(self.module)
        module, batch = episode.objects[id(self)], self._batch(one.inputs, one.state)
        module.action_space.seed(seed)
        output = self.interpret(
            batch, self.call(module, batch, one.greedy), one._replace(explain=np.empty(0, int))
        )
        actions = choose(type(module).__name__, self.distribution, output, one)
        return ModelOutput(actions=actions, state=output.state)

    def _draw_from_custom_distribution(self, logits: torch.Tensor, model_input: ModelInput) -> Any:
        if model_input.greedy:
            distribution = self.module.get_inference_action_dist_cls()
            return distribution.from_logits(logits).to_deterministic().sample()
        distribution = self.module.get_exploration_action_dist_cls()

        def draw(one: ModelInput, seed: int) -> ModelOutput:
            return ModelOutput(actions=to_numpy(distribution.from_logits(one.inputs).sample()))

        rows = model_input._replace(inputs=logits, state=[])
        return row_by_row(draw, rows, self.distribution.space).actions

    def _value(self, batch: Any, rows: Array) -> Array | None:
        if not len(rows) or not self.has_critic_weights:
            return None
        if self.is_q_network:
            values = self.module.compute_q_values(take_rows(batch, rows))["qf_preds"].amax(dim=-1)
        elif isinstance(self.module, ValueFunctionAPI):
            try:
                values = self.module.compute_values(take_rows(batch, rows))
            # The critic may need inputs that only training has.
            except (KeyError, NotImplementedError):
                return None
        else:
            return None
        return np.asarray(values).reshape(len(rows))

    def with_time(self, batch: Any) -> Any:
        """Add the time axis, one step long, that a recurrent module's batches have."""
        if not self.is_stateful:
            return batch
        return tree.map_structure(lambda values: values[:, None], batch)

    def without_time(self, batch: Any) -> Any:
        """Undo `with_time`, and give arrays."""
        batch = to_numpy(batch)
        return tree.map_structure(lambda values: values[:, 0], batch) if self.is_stateful else batch

    @cached_property
    def actor(self) -> Any:
        """The module, without work that acting does not need."""
        return with_idle_critic(self.module)

    @cached_property
    def _has_plain_modes(self) -> bool:
        """Whether only RLlib's and torch's code switches the actor between training and eval."""
        if self.is_rule_based or not isinstance(self.actor, TorchRLModule):
            return False
        return not any(overridden_in(type(each), _SWITCHING) for each in self.actor.modules())

    @cached_property
    def _initial_state(self) -> Any:
        return to_numpy(self.module.get_initial_state()) if self.is_stateful else {}

    @cached_property
    def is_rule_based(self) -> bool:
        """Whether the module has no weights."""
        return not isinstance(self.module, torch.nn.Module) or not list(self.module.parameters())

    @cached_property
    def _distribution(self) -> type | None:
        """Return the module's kind of distribution if ours is equal to it, and otherwise None."""
        try:
            used = {
                self.module.get_inference_action_dist_cls(),
                self.module.get_exploration_action_dist_cls(),
            }
        except (NotImplementedError, ValueError):
            return None
        kinds = set(map(_equal_to_ours, used))
        if len(kinds) > 1 or (kind := kinds.pop()) is None:
            return None
        is_categorical = kind in (
            torch_distribution.TorchCategorical,
            torch_distribution.TorchMultiCategorical,
        )
        has_box = any(isinstance(leaf, Box) for leaf in leaves(self.module.action_space))
        return None if is_categorical and has_box else kind


def _is_in_eval(module: nn.Module) -> bool:
    """Tell whether no layer is in training mode. torch's `modules` is slower than this walk."""
    layers = [module]
    for each in layers:
        if each is not None:
            if each.training:
                return False
            layers += vars(each)["_modules"].values()
    return True


def _equal_to_ours(distribution: Any) -> type | None:
    """Return the class of one of RLlib's distributions, if nothing was changed about it."""
    kind, arguments = bound_arguments(distribution)
    parts = map(_equal_to_ours, tree.flatten(arguments.pop("child_distribution_cls_struct", ())))
    is_usual = kind in _BUILT_IN_DISTRIBUTIONS and arguments.keys() <= {"space", "input_lens"}
    has_usual_parts = {None, torch_distribution.TorchSquashedGaussian}.isdisjoint(parts)
    return cast(type, kind) if is_usual and has_usual_parts else None


class _IdleEncoder(nn.Module):
    def forward(self, inputs: Any) -> dict[str, Any]:
        return {ENCODER_OUT: None}


def with_idle_critic(module: Any) -> Any:
    """Return a module that acts as `module` does, and shares its weights.

    Any other kind of module is returned as it is. So is a recurrent one, whose critic must see
    every step to give a value later.
    """
    if type(module) is not DefaultPPOTorchRLModule or is_users_module(module.encoder.__module__):
        return module
    if module.is_stateful() or getattr(module.encoder, "critic_encoder", None) is None:
        return module
    return _with_child(module, encoder=_with_child(module.encoder, critic_encoder=_IdleEncoder()))


def _with_child(module: nn.Module, **children: nn.Module) -> nn.Module:
    twin = copy.copy(module)
    vars(twin)["_modules"] = vars(module)["_modules"] | children
    return twin
