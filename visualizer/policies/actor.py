"""One trained policy, and what is done with its output."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tree

from visualizer.core import (
    AgentId,
    AgentTraits,
    Array,
    Decision,
    Mask,
    Space,
    UserError,
)
from visualizer.policies.actions import Sampler
from visualizer.policies.past import Past
from visualizer.randomness import PrivateGlobals
from visualizer.spaces import to_batch

Encoder = Callable[[Array, Past], Any]  # a column of observations -> a batch of network inputs


class Request(NamedTuple):
    inputs: Any
    state: Sequence[Array]
    greedy: bool
    explain: Array  # the indices of the rows whose value is wanted
    luck: Callable[[int], Array]  # that many uniform numbers for each row, from its episode


class Output(NamedTuple):
    logits: Array | None = None  # [rows, width], unless the network chose the actions itself
    actions: Any = None
    state: Sequence[Array] = ()
    value: Array | None = None  # one for each row to explain


class Actor(Protocol):
    """One trained policy."""

    @property
    def sampler(self) -> Sampler: ...

    def encoder(self, agent: AgentId, traits: AgentTraits) -> Encoder:
        """How this agent's observations become inputs. Refuses an agent that does not fit."""

    def initial_state(self) -> Sequence[Array]: ...

    def forward(self, request: Request) -> Output: ...

    def for_env(self, leaf: Space, action: Array) -> Array:
        """Unsquash or clip."""


def join_rows(batches: list[Any]) -> Any:
    if len(batches) == 1:
        return batches[0]
    return tree.map_structure(lambda *parts: np.concatenate(parts), *batches)


def choose(policy: str, sampler: Sampler, output: Output, request: Request) -> Any:
    if output.actions is not None:
        return output.actions
    logits = output.logits
    if logits is None or logits.shape[1:] != (sampler.width,):
        raise UserError(
            f"Policy {policy!r} gave outputs of shape "
            f"{None if logits is None else logits.shape[1:]}, but the action space "
            f"{sampler.space} needs {sampler.width} numbers. Check the model, --env and "
            "--env-config against the run."
        )
    if not logits.max() < np.inf:  # -inf is how actions are masked
        raise UserError(
            f"Policy {policy!r} gave NaN or infinite outputs. Check that the env's observations "
            "are finite, and on the scale that it was trained on."
        )
    return sampler.choose(logits, None if request.greedy else request.luck(sampler.draws))


def explanation(sampler: Sampler, output: Output, explain: Mask) -> dict[str, Array]:
    columns = {}
    if output.logits is not None and (given := sampler.probabilities(output.logits)) is not None:
        columns["probabilities"] = given
    if output.value is not None:
        columns["value"] = np.full(len(explain), np.nan, np.float32)
        columns["value"][explain] = output.value
    return columns


def fill(decision: Decision, lanes: Array | slice | int, columns: Mapping[str, Any]) -> None:
    """Write fields of `decision` in some lanes. Those that it lacks start as NaN."""
    for name, values in columns.items():
        if getattr(decision, name) is None:
            row_shape = np.shape(values) if isinstance(lanes, int) else values.shape[1:]
            setattr(decision, name, np.full((len(decision.policy), *row_shape), np.nan, np.float32))
        getattr(decision, name)[lanes] = values


def row_by_row(
    act: Callable[[Any, list[Array]], tuple[Any, list[Array]]],
    request: Request,
    spaces: Sequence[Space],
) -> Output:
    """For code that draws its own random numbers: each row is seeded by its episode."""
    results = []
    for row, seed in enumerate((request.luck(1)[:, 0] * 2**32).astype(int).tolist()):
        inputs, state = take_rows((request.inputs, list(request.state)), slice(row, row + 1))
        for space in spaces:
            space.seed(seed)
        with PrivateGlobals(seed):
            actions, state = act(inputs, state)
        actions = to_batch(spaces[0], actions) if isinstance(actions, list) else actions
        results.append((actions, [np.asarray(part) for part in state]))
    actions, state = join_rows(results)
    return Output(actions=actions, state=state)


def take_rows(batch: Any, rows: Array | slice) -> Any:
    return tree.map_structure(lambda values: values[rows], batch)
