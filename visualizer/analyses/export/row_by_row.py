"""Free the batch size of a graph that can take only one row, by looping over the rows."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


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
