"""Give a graph the observations that our policy saw, and compare what the two decide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from visualizer.analyses.export.graph import Decider, named_leaves, observation_inputs
from visualizer.analyses.export.runtime import onnxruntime
from visualizer.analyses.export.tracks import Track
from visualizer.core import AgentDecision, Array
from visualizer.errors import ExportMismatch, NotExportable

_TOLERANCE = 1e-3  # as a share of an output's scale, and far above the rounding of float32


@dataclass
class Agreement:
    """How closely a graph follows our policy.

    Attributes:
        decisions: How many decisions were compared.
        largest_difference: The largest difference in any action or probability.
    """

    decisions: int = 0
    largest_difference: float = 0.0


def check(graph: bytes, decider: Decider, tracks: Sequence[Track]) -> Agreement:
    """Run the graph on one track alone, and on all in one batch. Raise if it decides otherwise."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        alone = list(_replay(session, decider, tracks[:1]))
        # No batch then has the size of the trace.
        together = list(_replay(session, decider, [*tracks, *tracks]))
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise NotExportable(
            f"ONNX Runtime cannot run what torch made of its network ({str(error).strip()})"
        ) from error
    return Agreement(len(together) // 2, max(alone + together))


def _replay(
    session: onnxruntime.InferenceSession, decider: Decider, tracks: Sequence[Track]
) -> Iterator[float]:
    """Yield the difference in each decision. The graph goes by its own state throughout."""
    shapes = {each.name: each.shape for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    state = np.zeros((len(tracks), shapes.get("state", [0])[-1]), np.float32)
    live = list(range(len(tracks)))
    for time in count():
        if not (live := [index for index in live if time < len(tracks[index])]):
            return
        moments = [tracks[index][time] for index in live]
        inputs = observation_inputs(decider.space, [each.observation for each in moments])
        inputs["reward"] = np.array([each.reward for each in moments], np.float32)
        inputs["state"] = state[live]
        given = session.run(names, {name: inputs[name] for name in shapes})
        outputs = dict(zip(names, given, strict=True))
        if any(len(values) != len(live) for values in given):
            raise NotExportable("its network does not give one row for each observation")
        state[live] = outputs.pop("state_out", 0)
        for row, (index, moment) in enumerate(zip(live.copy(), moments, strict=True)):
            own = {name: values[row] for name, values in outputs.items()}
            if (difference := _difference(decider, own, moment.decision, time)) is None:
                live.remove(index)  # Its memory now holds another action, which is just as good.
            yield difference or 0.0


def _difference(
    decider: Decider, outputs: Mapping[str, Array], ours: AgentDecision, time: int
) -> float | None:
    """Return the largest difference in one decision, or None if rounding broke a tie."""
    expected = named_leaves("action", decider.model.distribution.space, ours.action[0])
    for name in ("probabilities", "value"):
        if name in outputs and getattr(ours, name) is not None:
            expected[name] = getattr(ours, name)[0]
    largest = 0.0
    for name, wanted in expected.items():
        given, is_choice = outputs[name], outputs[name].dtype.kind != "f"
        tolerance = 0 if is_choice else _TOLERANCE * max(1, np.nan_to_num(np.abs(wanted)).max())
        if not np.allclose(given, wanted, 0, tolerance, equal_nan=True):
            if is_choice and _is_tie(decider, ours):
                return None
            raise ExportMismatch(
                f"The graph of policy {decider.policy!r} gives {name} {given} in an agent's "
                f"decision number {time + 1}, where the policy gives {wanted}. Nothing was "
                "written. This happens if a module draws random numbers or keeps state in Python, "
                "or if the env's observations do not fit the dtype of its space. Run.actor plays "
                "such a policy from Python."
            )
        if name != "value" and not is_choice:
            largest = max(largest, float(np.nan_to_num(np.abs(given - wanted)).max()))
    return largest


def _is_tie(decider: Decider, ours: AgentDecision) -> bool:
    scores = ours.q_values if ours.logits is None else ours.logits
    return scores is not None and decider.model.distribution.is_close_call(scores[0])
