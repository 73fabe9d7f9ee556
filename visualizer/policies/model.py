"""One trained policy, and what is done with its output."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tree

from visualizer.core import AgentDecision, AgentId, AgentSpec, Array, Mask, Space
from visualizer.errors import Flag, UserError
from visualizer.policies.distributions import ActionDistribution
from visualizer.policies.episode_view import EpisodeView
from visualizer.policies.history import AgentHistory
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.spaces.batches import map_arrays, space_key, to_batch

Encoder = Callable[
    [Array, AgentHistory], Any
]  # It turns a column of observations into a batch of network inputs.


class Row(NamedTuple):
    """Whose observation one row of a batch is."""

    agent: AgentId
    episode: EpisodeView


class ModelInput(NamedTuple):
    """One batch for a model: a row for each acting agent and lane."""

    inputs: Any
    state: Sequence[Array]
    greedy: bool
    explain: Array  # the indices of the rows whose value is wanted
    # gives that many uniform numbers for each row, from the row's episode
    uniform: Callable[[int], Array]
    rows: Callable[[], list[Row]] = list  # slow, and needed only by the user's rule-based policies


class ModelOutput(NamedTuple):
    """What a model gives for a batch."""

    logits: Array | None = None  # [rows, width]
    actions: Any = None  # if the model chose them itself
    state: Sequence[Array] = ()
    value: Array | None = None  # one for each row to explain
    q_values: Array | None = None  # [rows, actions]


class PolicyModel(Protocol):
    """One trained policy."""

    @property
    def distribution(self) -> ActionDistribution:
        """What turns this model's logits into actions."""

    @property
    def unsquashes(self) -> bool:
        """Whether `for_env` maps actions from [-1, 1] to their bounds."""

    def encoder(self, agent: AgentId, agent_spec: AgentSpec) -> Encoder:
        """Return the function that encodes this agent's observations, or refuse an unfit agent.

        Agents that get the very same function are encoded together.
        """

    def initial_state(self) -> Sequence[Array]:
        """Return one agent's recurrent state at the start of an episode."""

    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Run the model on a batch."""

    def for_env(self, leaf: Space, action: Array) -> Array:
        """Unsquash or clip one part of the actions, as training did."""


class Encoders:
    """Keeps a model's encoders, so that the agents with the same spaces share one."""

    def __init__(self, make: Callable[[AgentId, AgentSpec], Encoder], *, by_agent: bool) -> None:
        """`by_agent` says that `make` reads more of an agent than its spaces."""
        self._make, self._by_agent, self._made = make, by_agent, dict[Hashable, Encoder]()

    def __call__(self, agent: AgentId, spec: AgentSpec) -> Encoder:
        """Return the encoder of one agent."""
        spaces = space_key(spec.observation_space), space_key(spec.action_space)
        if (key := (self._by_agent and (agent,), spaces)) not in self._made:
            self._made[key] = self._make(agent, spec)
        return self._made[key]


def join_rows(batches: list[Any]) -> Any:
    """Concatenate nested batches."""
    if len(batches) == 1 or (type(batches[0]) is list and not batches[0]):
        return batches[0]
    if type(batches[0]) is dict:
        return {key: join_rows([each[key] for each in batches]) for key in batches[0]}
    if type(batches[0]) is np.ndarray:
        return np.concatenate(batches)
    return tree.map_structure(lambda *parts: np.concatenate(parts), *batches)


def choose(
    policy: str, distribution: ActionDistribution, output: ModelOutput, model_input: ModelInput
) -> Any:
    """Return the model's own actions, or else draw them from its logits."""
    if output.actions is not None:
        return output.actions
    logits = output.logits
    if logits is None or logits.shape[1:] != (distribution.width,):
        raise UserError(
            f"Policy {policy!r} gave outputs of shape "
            f"{None if logits is None else logits.shape[1:]}, but the action space "
            f"{distribution.space} needs {distribution.width} numbers. Check the model, "
            f"{Flag('env')} and {Flag('env_config')} against the run."
        )
    if not logits.max() < np.inf:  # Masked actions have -inf, which is allowed.
        raise UserError(
            f"Policy {policy!r} gave NaN or infinite outputs. Check that the env's observations "
            "are finite, and on the scale that it was trained on."
        )
    return distribution.choose(
        logits, None if model_input.greedy else model_input.uniform(distribution.draws)
    )


def explanation(
    distribution: ActionDistribution, output: ModelOutput, explain: Mask
) -> dict[str, Array]:
    """Return the logits and those columns of `EXPLANATIONS` that the model gives."""
    given_columns = {"q_values": output.q_values}
    if output.actions is None:
        given_columns["logits"] = output.logits
    columns = {name: values for name, values in given_columns.items() if values is not None}
    if (
        output.logits is not None
        and (given := distribution.probabilities(output.logits)) is not None
    ):
        columns["probabilities"] = given
    if output.value is not None:
        columns["value"] = np.full(len(explain), np.nan, np.float32)
        columns["value"][explain] = output.value
    return columns


def fill(decision: AgentDecision, lanes: Array | slice | int, columns: Mapping[str, Any]) -> None:
    """Write fields of `decision` in some lanes. A field that it lacks is first filled with NaN."""
    for name, values in columns.items():
        if getattr(decision, name) is None:
            row_shape = np.shape(values) if isinstance(lanes, int) else values.shape[1:]
            setattr(decision, name, unknown(len(decision.policy), row_shape))
        getattr(decision, name)[lanes] = values


def unknown(rows: int, row_shape: Sequence[int]) -> Array:
    """Return a column of an explanation that is not given in any row."""
    return np.full((rows, *row_shape), np.nan, np.float32)


def row_by_row(
    act: Callable[[ModelInput, int], ModelOutput], model_input: ModelInput, space: Space
) -> ModelOutput:
    """Run code that draws its own random numbers one row at a time, seeded by its episode.

    `act` takes one row and its seed, and must give actions from `space`.
    """
    outputs, rows = [], model_input.rows()
    for row, seed in enumerate((model_input.uniform(1)[:, 0] * 2**32).astype(int).tolist()):
        part = slice(row, row + 1)
        inputs, state = take_rows((model_input.inputs, list(model_input.state)), part)
        explain = np.flatnonzero([row in model_input.explain])
        one = ModelInput(inputs, state, model_input.greedy, explain, _draw, rows[part].copy)
        with IsolatedRandomState(seed):
            output = act(one, seed)
        if isinstance(output.actions, list):
            output = output._replace(actions=to_batch(space, output.actions))
        outputs.append(output._replace(state=[np.asarray(each) for each in output.state]))
    fields = ([each for each in field if each is not None] for field in zip(*outputs, strict=True))
    return ModelOutput(*(join_rows(field) if field else None for field in fields))  # type: ignore[arg-type]


def _draw(count: int) -> Array:
    return np.random.random((1, count))


def take_rows(batch: Any, rows: Array | slice) -> Any:
    """Select rows of a nested batch."""
    return map_arrays(lambda values: values[rows], batch)
