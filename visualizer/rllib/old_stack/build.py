"""Decide what runs an old-stack policy: our own network, the user's model, or its Policy class."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from visualizer.core import Space
from visualizer.errors import Flag, UserError, listed
from visualizer.policies.model import PolicyModel
from visualizer.portable.inexact import refuse_inexact
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.config.keys import is_in_use
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.overrides import find_overrides
from visualizer.user_code.registrations import BUILDERS, MODEL_2019, MODELS_2020

# The methods of a Policy, and the arguments of its `with_updates`, that decide how it acts.
_ACTING = {
    "compute_actions",
    "compute_actions_from_input_dict",
    "_compute_action_helper",
    "_compute_actions_helper",
    "action_distribution_fn",
    "action_sampler_fn",
    "get_initial_state",
    "_create_exploration",
}
_BUILDING = {"make_model", "make_model_and_action_dist", "set_weights"}


class ModelBuilder:
    """Builds one policy's model, once the spaces are known."""

    def __init__(self, policy: PolicyState, modules: Sequence[ModuleType]) -> None:
        self._policy, self._modules = policy, modules
        model = policy.model.get("custom_model")
        self._name = model.kind if isinstance(model, Pickled) else model
        self._builder = BUILDERS.get(str(self._name))
        self._is_built_in = not self._builder and self._name in (MODEL_2019, *MODELS_2020)
        self._is_known = bool(self._builder or self._is_built_in)
        self._is_compiled = self._is_built_in and self._name == MODEL_2019
        if not self._is_compiled:
            # Play limits torch's threads and seeds it only if torch was imported beforehand.
            import_module("torch")
        self._overrides: frozenset[str] = frozenset()
        if policy.arrays:
            found = find_overrides(policy.policy_class, {*_ACTING, *_BUILDING, "__init__"}, modules)
            # A model from register_model replaces the original, however the Policy built that.
            self._overrides = found.methods - (
                {*_BUILDING, "__init__"} if self._is_known else set()
            )
            if found.unknown:
                self._do_without_class(found.unknown)
        # These are the things that only the Policy object itself can do.
        self._needs = sorted(self._overrides & _ACTING)
        self._needs += ["custom_action_dist"] * is_in_use(policy.model.get("custom_action_dist"))
        self._needs += [policy.exploration.name] * policy.exploration.is_users_class

    @property
    def runs_user_code(self) -> bool:
        """Whether any of the user's code runs in inference."""
        is_own_model = self._name and not self._is_built_in
        return bool(not self._policy.arrays or self._needs or self._overrides or is_own_model)

    def build(self, observation_space: Space, action_space: Space) -> PolicyModel:
        """Return the model, or refuse a policy that cannot be played as it was trained."""
        policy, spaces = self._policy, (observation_space, action_space)
        if not policy.arrays:
            return self._from_policy_class(*spaces)
        if self._needs or self._overrides:
            try:
                return self._from_policy_class(*spaces)
            except Exception as error:  # The user's class may fail in any way under another Ray.
                self._refuse_class(error)
        try:
            return self._from_weights(*spaces)
        except UserError:
            # An unusual network may still be one of RLlib's own, which RLlib's class can build
            # exactly.
            if not (self._is_known or self._overrides or policy.is_before(2, 1)):
                self._needs = ["network"]
                with suppress(Exception):
                    return self._from_policy_class(*spaces)
            raise

    def _from_policy_class(self, *spaces: Space) -> PolicyModel:
        policy = self._policy
        if policy.is_tensorflow:
            raise UserError("TensorFlow code cannot run here")
        # These import RLlib.
        from visualizer.rllib.old_stack import custom_model, policy_class

        build = policy_class.policy_builder(
            policy, spaces[0], spaces[1], self._modules, is_subclass=bool(self._overrides)
        )
        if policy.arrays and not self._needs and policy.head == "distribution":
            built = build()
            # In that case the Policy's model can be run on batches.
            if policy_class.has_usual_distribution(built):
                return custom_model.ModelV2Model(policy, spaces[0], spaces[1], built.model)
        return policy_class.PolicyObjectModel(policy, spaces[0], spaces[1], build)

    def _from_weights(self, *spaces: Space) -> PolicyModel:
        # The imports are here so that the compiled network needs no torch, and others no numba.
        if self._is_compiled:
            from visualizer.rllib.old_stack.conv_to_fc import ConvToFcModel

            return ConvToFcModel(self._policy, *spaces)
        from visualizer.rllib.old_stack.from_weights import model_from_weights

        return model_from_weights(self._policy, self._name, self._builder, self._modules, *spaces)

    def _refuse_class(self, error: Exception) -> None:
        """Refuse a Policy class that cannot run. If only `__init__` is new, it may play anyway."""
        cause = str(error).rstrip(".") if isinstance(error, UserError) else repr(error)
        if needs := [*self._needs, *sorted(self._overrides & _BUILDING)]:
            raise UserError(
                f"Policy {self._policy.name!r} acts through its own {listed(needs)}, so its Policy "
                f"class has to run, and that failed: {cause}."
            ) from error
        self._do_without_class(cause)

    def _do_without_class(self, cause: str) -> None:
        if not self._is_known:  # A known model comes with all that its Policy class did in play.
            refuse_inexact(
                f"The class of policy {self._policy.name!r} may change how it acts, and cannot "
                f"run: {cause}.",
                f"Pass {Flag('imports')} with its module, or {Flag('python')}.",
            )
