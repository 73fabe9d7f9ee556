"""An entrant is what a reference stands for, before it is given any agents to play."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Protocol
from weakref import WeakValueDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.core import AgentId
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.checkpoints import FoundCheckpoint, find_checkpoints
from visualizer.loading.fitting import fit_to_seats
from visualizer.loading.hosting import foreign_function
from visualizer.loading.self_check import load_guest
from visualizer.options.loading import LoadOptions
from visualizer.options.references import Reference
from visualizer.policies.human import Human
from visualizer.policies.source import PolicySource, ScriptedSource
from visualizer.policies.stand_ins import StandIn
from visualizer.policies.user_function import UserFunction
from visualizer.rllib.checkpoints.locate import CheckpointPath, ResultDir
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import with_own_rules
from visualizer.user_code.imports import UserCode

# The kinds of reference that name no checkpoint. A new kind of policy is one more entry here.
SCRIPTED_KINDS: tuple[type[ScriptedSource], ...] = (StandIn, UserFunction, Human)


class Entrant(Protocol):
    """Something that can take seats in an env: a `TrainedEntrant`, or any `ScriptedSource`."""

    @property
    def label(self) -> str:
        """Its reference, as tables show it."""

    @property
    def policy_ids(self) -> list[str]:
        """The names that the tables can give its policies."""

    def description(self) -> dict[str, Any] | None:
        """Return what run.json says of it. Resuming compares the "sha256" there."""

    def source_for(self, env: EnvFactory, pattern: str, agents: Sequence[AgentId]) -> PolicySource:
        """Return the source that plays `agents`, which `pattern` selects, or refuse them."""


@dataclass(frozen=True)
class TrainedEntrant:
    """An `Entrant` that plays with the policies of a checkpoint.

    Attributes:
        label: Its reference, as tables show it.
        prefix: What the tables put before the id of each of its policies.
        policies: The policies of the checkpoint.
        code: The user's modules that they were loaded with.
        policy: The one policy that plays all its agents. If empty, the run's mapping chooses.
        trial: The trial that the checkpoint belongs to.
    """

    label: str
    prefix: str
    policies: PolicySet
    code: UserCode
    policy: str = ""
    trial: ResultDir | None = None

    @property
    def policy_ids(self) -> list[str]:
        """The ids of the checkpoint's policies, each after the prefix."""
        return [self.prefix + name for name in self.policies.checkpoint.policies]

    def description(self) -> dict[str, Any]:
        """Return the description of the checkpoint."""
        return self.policies.description

    def source_for(self, env: EnvFactory, pattern: str, agents: Sequence[AgentId]) -> PolicySource:
        """Return the source that plays `agents`, or refuse agents that the policies do not fit."""
        self.code.activate()
        try:
            return fit_to_seats(self.policies, env, agents, self.prefix, self.policy, pattern)
        except UserError as error:
            is_open = not self.policy and len(self.policy_ids) > 1
            fix = f" To name its policy, write {self.label}::POLICY." if is_open else ""
            raise UserError(
                f"{self.label} cannot play {listed(agents) or pattern}. {error}{fix}"
            ) from error


def is_scripted(reference: object) -> bool:
    """Tell whether a reference names something other than a checkpoint."""
    return any(kind.is_named_by(reference) for kind in SCRIPTED_KINDS)


def scripted_source(reference: object, code: UserCode | None) -> ScriptedSource:
    """Return what a reference of one of `SCRIPTED_KINDS` stands for, beside the run of `code`."""
    if hosted := foreign_function(reference, code):
        return hosted
    kind = next(kind for kind in SCRIPTED_KINDS if kind.is_named_by(reference))
    with code.active() if code else nullcontext():
        return kind.from_reference(reference)


class EntrantFinder:
    """Turns references into entrants, for --policy-map and for comparisons alike.

    Each is loaded once, so that all checkpoints of a sweep meet the same opponents.
    """

    def __init__(self) -> None:
        self._given: dict[str, tuple[object, Entrant]] = {}  # objects from Python, by their label
        self._scripted: dict[str, ScriptedSource] = {}  # by their reference
        # each with the `_scope` that it was found in
        self._found: dict[str, tuple[object, list[Entrant]]] = {}
        self._policies = WeakValueDictionary[tuple[CheckpointPath, str], PolicySet]()

    def name(self, given: object, labels: Sequence[str], entrant: Callable[[str], Entrant]) -> str:
        """Return the text that stands for an object from now on: the first free one of `labels`."""
        for label, (known, _) in self._given.items():
            if known is given:
                return label
        label = self._free_label(labels)
        self._given[label] = given, entrant(label)
        return label

    def _free_label(self, labels: Sequence[str]) -> str:
        taken = {*self._given, *(each.label for each in self._scripted.values())}
        numbered = (f"{labels[-1]} ({number})" for number in count(2))
        return next(label for label in chain(labels, numbered) if label not in taken)

    def find(
        self,
        text: str,
        run: FoundCheckpoint | None,
        options: LoadOptions,
        code: UserCode,
        *,
        is_rule: bool = False,
    ) -> list[Entrant]:
        """Return every entrant that a reference stands for.

        Args:
            text: The reference.
            run: The checkpoint that a reference with no RESULT starts from.
            options: How to choose among trials, and how to load the checkpoints.
            code: The user's modules.
            is_rule: Whether the reference comes from --policy-map, where it must mean one entrant
                and where --config and --run apply to the trial of `run` only.
        """
        if text in self._given:
            return [self._given[text][1]]
        if is_scripted(text):
            if text not in self._scripted:
                source = scripted_source(text, code)
                self._scripted[text] = replace(source, label=self._free_label([source.label]))
            return [self._scripted[text]]
        scope = is_rule, _scope(text, run)
        if text not in self._found or self._found[text][0] != scope:
            if is_rule:
                found, options = _for_rule(text, run, options)
            else:
                found = find_checkpoints(text, run, options)
            self._found[text] = scope, [self._load(each, options, code) for each in found]
        return self._found[text][1]

    def _load(self, found: FoundCheckpoint, options: LoadOptions, code: UserCode) -> Entrant:
        """References that would load the same policies share them, as a league's entrants do."""
        rules, reference = with_own_rules(options, found.checkpoint).policy_map, found.reference
        key = found.checkpoint.location, repr((rules, options.config, options.run))
        if (policies := self._policies.get(key)) is None:
            code.activate()
            try:
                policies = load_guest(found.checkpoint, options, code)
            except UserError as error:
                raise UserError(f"{reference} cannot be loaded. {error}") from error
            self._policies[key] = policies
        return TrainedEntrant(
            str(reference), found.prefix, policies, code, reference.policy, found.trial
        )


def _scope(text: str, run: FoundCheckpoint | None) -> object:
    """Return the part of `run` that the meaning of a reference depends on."""
    wanted = Reference.parse(text)
    if wanted.result or run is None:
        return None
    return run.trial.path if wanted.checkpoint else run.checkpoint.location


def _for_rule(
    text: str, run: FoundCheckpoint | None, options: LoadOptions
) -> tuple[list[FoundCheckpoint], LoadOptions]:
    """Find the one checkpoint that a rule names, and the options to load it with."""
    if not (wanted := Reference.parse(text)).is_found:
        raise UserError(
            f"{Flag('policy_map')} has {text}, which is neither a policy of this checkpoint nor a "
            f"run: {wanted.result} does not exist. "
            f"Policies: {listed(list(run.checkpoint.policies) if run else [])}."
        )
    found = find_checkpoints(text, run)
    if len(found) > 1:
        raise UserError(
            f"{Flag('policy_map')} has {text}, which stands for several policies or checkpoints. "
            f"Choose one of: {listed([each.reference for each in found])}."
        )
    if not (run and found[0].trial == run.trial):
        options = replace(options, config=None, run=None)
    return found, replace(options, policy_map=None)
