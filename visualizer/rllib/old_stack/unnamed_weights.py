"""Name the list of weights that framework tf2 saves, for the networks whose order is certain.

Keras lists a model's layers from the deepest to the shallowest. At equal depth, the policy's layers
come before those of the value network.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from visualizer.core import Array
from visualizer.errors import UserError

Config = Mapping[str, Any]
_LSTM = [f"lstm/lstm_cell/{part}" for part in ("kernel", "recurrent_kernel", "bias")]
_UNCERTAIN = ("custom_model", "free_log_std", "use_attention")


def name_weights(
    arrays: Sequence[Array], config: Config, head: str, place: str
) -> dict[str, Array]:
    """Return the arrays under the names of framework tf. `place` starts an error's message."""
    for names in _candidates(arrays, config, head):
        if [name.endswith("bias") for name in names] == [each.ndim == 1 for each in arrays]:
            return dict(zip(names, arrays, strict=True))
    raise UserError(
        f"{place} has unnamed weights, as framework tf2 saves them. The order of this network's "
        "layers is not certain, so it is not supported."
    )


def _candidates(arrays: Sequence[Array], config: Config, head: str) -> Iterator[list[str]]:
    """Return the names that the weights have with a shared and with a separate value network."""
    model = config.get("model") or {}
    after, is_recurrent = model.get("post_fcnet_hiddens") or (), model.get("use_lstm")
    is_vision = arrays[0].ndim == 4
    is_uncertain = any(map(model.get, _UNCERTAIN)) or config.get("_enable_rl_module_api") is True
    if is_uncertain or (is_vision and (after or is_recurrent)):
        return
    stem, depth = "fc_", len(model.get("fcnet_hiddens", [256, 256])) + len(after)
    if is_vision:
        stem, depth = "conv", len(model.get("conv_filters") or range(3))
    policy, last = [f"{stem}{number + 1}" for number in range(depth)], f"{stem.rstrip('_')}_out"
    if (
        head == "q_values"
        and config.get("hiddens", True)
        and not (is_recurrent or config.get("noisy"))
    ):
        yield _with_parts([*policy[:-1], last, "value_out", *_q_head(config)])
    if head != "distribution" or model.get("no_final_linear"):
        return
    value = [f"{stem.rstrip('_')}_value_{name}" for name in range(1, depth + 1)]
    value.append("conv_value_out" if is_vision else "value_out")
    policy += [] if is_recurrent else [last]
    tail = [*_LSTM, *_with_parts(["logits", "values"])] if is_recurrent else []
    yield _with_parts([*policy, "value_out"]) + tail
    # A vision network's value passes through one more layer, which has no weights.
    depths = {name: len(policy) - index for index, name in enumerate(policy)}
    depths |= {name: len(value) - index + is_vision for index, name in enumerate(value)}
    yield _with_parts(sorted(depths, key=lambda name: -depths[name])) + tail


def _q_head(config: Config) -> list[str]:
    count = len(config.get("hiddens", [256]))
    state_value = range(1, count + 2) if config.get("dueling", True) else ()
    return [*(f"hidden_{i}" for i in range(count)), "dense", *(f"dense_{i}" for i in state_value)]


def _with_parts(layers: Sequence[str]) -> list[str]:
    return [f"{layer}/{part}" for layer in layers for part in ("kernel", "bias")]
