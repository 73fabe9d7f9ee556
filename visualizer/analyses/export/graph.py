"""One policy's whole way from an observation to an action, as an ONNX graph."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import onnx
import torch
from gymnasium.spaces import Dict, Tuple
from onnx import helper, numpy_helper

from visualizer.analyses.export.memory import GraphHistory
from visualizer.analyses.export.traced_array import uniform_rows
from visualizer.analyses.export.tracing import trace
from visualizer.core import Array, Space
from visualizer.errors import Flag, NotExportable
from visualizer.policies.history import AgentHistory
from visualizer.policies.model import Encoder, ModelInput, PolicyModel, Row, choose
from visualizer.spaces.batches import Batched, leaves, map_leaves, objects, to_batch, with_dtypes

# The batch size of the trace. The check uses others, so that a size that was kept is noticed.
_ROWS = 3


def named_leaves(name: str, space: Space, batch: Any) -> dict[str, Any]:
    """Return the parts of a batch under the names that a graph gives them, such as action.speed."""
    if not isinstance(space, Dict | Tuple):
        return {name: batch}
    parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
    found = [named_leaves(f"{name}.{key}", part, batch[key]) for key, part in parts]
    return {key: values for each in found for key, values in each.items()}


def observation_inputs(space: Space, observations: Sequence[Any]) -> dict[str, Array]:
    """Return a graph's inputs for these observations."""
    batch = with_dtypes(space, to_batch(space, objects(observations)))
    return named_leaves("observation", space, batch)


@dataclass(frozen=True)
class Decider:
    """A policy as it plays one agent. It is called with a graph's inputs, and gives its outputs.

    Attributes:
        policy: The policy's id.
        model: The model that plays.
        encode: The encoder that plays.
        space: The agent's observation space.
        example: One observation from the env. The order of its keys can matter.
        keeps_action: Whether the state holds the previous action.
        gives_value: Whether the critic is part of the graph.
        samples: Whether it draws its action, or else takes the best one.
    """

    policy: str
    model: PolicyModel
    encode: Encoder
    space: Space
    example: Any
    keeps_action: bool = False
    gives_value: bool = False
    samples: bool = False

    @cached_property
    def _initial_state(self) -> Sequence[Array]:
        """The first state, which is kept from a call before the trace so that it is a constant."""
        return self.model.initial_state()

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Take one step. The inputs may be arrays, or traced arrays."""
        first, distribution = next(iter(inputs.values())), self.model.distribution
        ones = np.ones_like(first.reshape(len(first), -1)[:, 0].astype(np.float32))
        history = GraphHistory(
            distribution.space,
            self._initial_state,
            inputs.get("state", np.broadcast_to(np.float32(0), (len(first), 2**30))),
            inputs.get("reward"),
            inputs.get("zeros", ones - 1),
            keeps_action=self.keeps_action,
        )
        batch = _like("observation", self.space, to_batch(self.space, [self.example]), inputs)
        encoded = self.encode(cast(Array, Batched(batch)), cast(AgentHistory, history))
        rows = torch.arange(torch.from_numpy(ones).shape[0]).numpy()
        explain = rows if self.gives_value else np.empty(0, int)
        uniform = partial(uniform_rows, ones) if self.samples else _no_draws
        model_input = ModelInput(
            encoded, history.state, not self.samples, explain, uniform, _no_rows
        )
        output = self.model.forward(model_input)
        actions = choose(self.policy, distribution, output, model_input)
        for_env = map_leaves(self.model.for_env, distribution.space, actions)
        outputs = named_leaves(
            "action", distribution.space, with_dtypes(distribution.space, for_env)
        )
        outputs["state_out"] = history.after(actions, output.state)
        if output.logits is not None:
            outputs["probabilities"] = distribution.probabilities(output.logits)
        if self.gives_value:
            outputs["value"] = output.value
        return {name: values for name, values in outputs.items() if values is not None}


def _no_draws(count: int) -> Array:
    raise NotExportable("it draws random numbers even for its best action")


def _no_rows() -> list[Row]:
    raise NotExportable(
        "it draws its actions with Python code of its own. Its best action can be exported, with "
        f"{Flag('deterministic', True)}"
    )


def _like(name: str, space: Space, example: Any, inputs: Mapping[str, Any]) -> Any:
    """Arrange a graph's inputs as the batch `example`, with the same order of keys."""
    if isinstance(space, Dict):
        return {k: _like(f"{name}.{k}", space[k], part, inputs) for k, part in example.items()}
    if isinstance(space, Tuple):
        return tuple(_like(f"{name}.{i}", space[i], part, inputs) for i, part in enumerate(example))
    return inputs[name]


def build_graph(decider: Decider, *, row_by_row: bool = False) -> tuple[onnx.ModelProto, Decider]:
    """Return the graph, with only the inputs and memory that its outputs need, and what it does.

    `row_by_row` is for a network that fixes its batch size when it is traced, as len() does.
    """
    rows = 1 if row_by_row else _ROWS
    if odd := [leaf for leaf in leaves(decider.space) if leaf.shape is None]:
        raise NotExportable(f"its observations hold a {type(odd[0]).__name__}, which is no array")
    seen = observation_inputs(decider.space, [decider.example] * rows)
    if len(seen) < len(leaves(decider.space)):
        raise NotExportable("two parts of its observations would get the same name")
    zeros = np.zeros(rows, np.float32)
    # Models are handed the previous action and reward whether they read them or not.
    probe = _trace(decider, seen | {"reward": zeros, "zeros": zeros})
    used = {each.name for each in probe.graph.input}
    decider = replace(decider, keeps_action="zeros" in used)
    inputs = seen | ({"reward": zeros} if "reward" in used else {})
    try:
        graph = _trace(replace(decider, gives_value=True), inputs)
    except NotExportable as error:  # A policy can act without its critic.
        graph = _trace(decider, inputs)
        warnings.warn(
            f"The graph of policy {decider.policy!r} gives no value. Its critic is left out, "
            f"because {error}.",
            stacklevel=2,
        )
    graph = for_any_batch(graph) if row_by_row else graph
    _declare_inputs(graph, seen)
    return graph, decider


def _trace(decider: Decider, inputs: dict[str, Array]) -> onnx.ModelProto:
    weights = [each for each in vars(decider.model).values() if isinstance(each, torch.nn.Module)]
    try:
        if (state := decider(inputs).get("state_out")) is not None:
            inputs = inputs | {"state": np.zeros_like(state)}
        return trace(decider, inputs, weights)
    except NotExportable:
        raise
    except Exception as error:  # The user's module may fail in any way when it is traced.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise NotExportable(
            f"torch cannot export its network ({type(error).__name__}: {reason})"
        ) from error


def _declare_inputs(graph: onnx.ModelProto, seen: Mapping[str, Array]) -> None:
    """Make the graph accept every part of an observation, also those that it does not read."""
    known = {each.name for each in graph.graph.input}
    for name, values in seen.items():
        if name not in known:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
            shape = ["batch", *values.shape[1:]]
            graph.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, shape))


def for_any_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a model with the same inputs and outputs, which runs `model` on each row in turn."""
    body, axis = onnx.compose.add_prefix_graph(model.graph, "row/"), "row_axis"
    inputs, outputs = (
        [each.name for each in ports] for ports in (model.graph.input, model.graph.output)
    )
    for port in [*body.input, *body.output]:
        port.type.tensor_type.shape.dim[0].dim_value = 1
    nodes = [
        *(helper.make_node("Unsqueeze", [name, axis], [f"rows/{name}"]) for name in inputs),
        helper.make_node(
            "Scan",
            [f"rows/{name}" for name in inputs],
            [f"rows/{name}" for name in outputs],
            body=body,
            num_scan_inputs=len(inputs),
        ),
        *(helper.make_node("Squeeze", [f"rows/{name}", axis], [name]) for name in outputs),
    ]
    constants = [numpy_helper.from_array(np.array([1]), axis)]
    graph = helper.make_graph(nodes, "row_by_row", model.graph.input, model.graph.output, constants)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
