"""Make the installed RLlib's default modules act as those of Ray 2.34 to 2.43 did."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from visualizer.core import Array
from visualizer.errors import UserError
from visualizer.rllib.checkpoints.unpickle import Pickled

_OLDER_FILTERS_64 = [[32, [4, 4], 2], [64, [4, 4], 2], [128, [4, 4], 2], [256, [4, 4], 2]]


def current_arguments(
    args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Turn the RLModuleConfig, which a module took until Ray 2.39, into today's keywords."""
    config = args[0] if args else kwargs.get("config")
    if not isinstance(config, Pickled) or config.kind != "RLModuleConfig":
        return args, dict(kwargs)
    if "model_config" in kwargs:
        return (), {name: value for name, value in kwargs.items() if name != "config"}
    fields = dict(config.fields)
    model = dict(fields.pop("model_config_dict", None) or {})
    # When the keywords were introduced, the layers of the heads got new names too.
    for name in ("hiddens", "activation"):
        if f"post_fcnet_{name}" in model:
            model[f"head_fcnet_{name}"] = model[f"post_fcnet_{name}"]
    return (), fields | {"model_config": model}


def older_model_config(
    config: Mapping[str, Any], arrays: Mapping[str, Array], place: str
) -> dict[str, Any]:
    """Return the entries that stand for defaults which have changed since the run was saved."""
    if config.get("noisy"):
        raise UserError(f"{place} uses noisy nets (noisy), which is not supported.")
    kernels = [values.shape for values in arrays.values() if values.ndim == 4]
    is_older_cnn = [(shape[0], shape[2]) for shape in kernels[:4]] == [
        (32, 4),
        (64, 4),
        (128, 4),
        (256, 4),
    ]
    return (
        {"conv_filters": _OLDER_FILTERS_64}
        if is_older_cnn and not config.get("conv_filters")
        else {}
    )


def centre_atoms_over_actions(module: Any) -> None:
    """Make a dueling DQN with atoms centre over actions, as it did.

    Later Rays centre over atoms.
    """
    if module.uses_dueling and module.num_atoms > 1:
        module.af.register_forward_hook(partial(_centred, module.num_atoms))


def _centred(atoms: int, head: Any, inputs: Any, output: Any) -> Any:
    logits = output.unflatten(-1, (-1, atoms))
    return (logits - logits.mean(dim=-2, keepdim=True)).flatten(-2)
