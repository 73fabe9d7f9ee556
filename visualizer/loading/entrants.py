"""An entrant is what a reference stands for, before it is given any agents to play."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any
from weakref import WeakValueDictionary

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import AgentId, Groups
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.checkpoints import FoundCheckpoint, find_checkpoints
from visualizer.loading.hosting import foreign_function
from visualizer.loading.probes import probe_policies
from visualizer.loading.self_check import load_guest
from visualizer.options.loading import LoadOptions
from visualizer.options.references import Reference
from visualizer.policies.fitted import FittedSource, as_grouped
from visualizer.policies.human import Human
from visualizer.policies.source import EnvView, PolicySource, ScriptedSource
from visualizer.policies.stand_ins import Constant, StandIn
from visualizer.policies.user_function import UserFunction
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.state.fresh import remember
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial
from visualizer.rllib.envs.find import team_of
from visualizer.rllib.hosted.env import HostedEnvFactory
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import with_own_rules
from visualizer.user_code.imports import UserCode

# The kinds of reference that name no checkpoint. A new kind of policy is one more entry here.
SCRIPTED_KINDS: tuple[type[ScriptedSource], ...] = (StandIn, Constant, UserFunction, Human)


@dataclass(frozen=True)
class TrainedEntrant:
    """An entrant that plays with the policies of a checkpoint.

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
    trial: Trial | None = None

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


Entrant = TrainedEntrant | ScriptedSource


def is_scripted(reference: object) -> bool:
    """Tell whether a reference names something other than a checkpoint."""
    return any(kind.is_named_by(reference) for kind in SCRIPTED_KINDS)


def scripted_source(reference: object, code: UserCode | None) -> ScriptedSource:
    """Return what a reference of one of `SCRIPTED_KINDS` stands for, beside the run of `code`."""
    if hosted := foreign_function(reference, code):
        return hosted
    kind = next(kind for kind in SCRIPTED_KINDS if kind.is_named_by(reference))
    with code.active() if code and kind is UserFunction else nullcontext():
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


def fit_to_seats(
    policies: PolicySet,
    env: EnvFactory,
    agents: Sequence[AgentId],
    prefix: str = "",
    policy: str = "",
    pattern: str = "*",
) -> FittedSource:
    """Return `policies` as the source that plays `agents`.

    Connectors may combine the observations of several agents. So the source is shown the other
    agents too, unless it has no policy that fits them.

    Args:
        policies: The policies of one checkpoint.
        env: The env to play in.
        agents: The agents that the policies must be able to play.
        prefix: What the tables put before the id of each policy.
        policy: The one policy that plays all these agents. If empty, the run's mapping chooses.
        pattern: The glob that selects `agents`.
    """
    remember(*policies.users_parts, *env.users_parts)
    if agents and not policy:
        policies.refuse_lost_seats()
    groups, spec = _groups(policies, env), env.open()
    globs = dict.fromkeys(["*" if groups else pattern, "*"])
    variants = [policies.moved({glob: policy}) for glob in globs] if policy else [policies]
    for variant in variants:
        with suppress(UserError):
            return _in_whole_env(variant, env, groups, prefix)
    if groups or not (hidden := frozenset(spec.agents) - set(agents)):
        return _in_whole_env(variants[-1], env, groups, prefix)
    part, inner = EnvView(spec, hidden), variants[-1]
    inner.check_env(part)
    if inner.may_join_agents(part):
        refuse_inexact(
            f"The run that plays {listed(agents)} has a connector or a multi-module that may "
            f"combine several agents, and no policy that fits {listed(sorted(hidden, key=str))}.",
            "Seat it in an env with the agents that it was trained with.",
        )
    # Testing whether connectors keep episodes apart needs all agents, so assume that they do not.
    return FittedSource(inner, {}, hidden, prefix, plays_alone=inner.runs_connectors(part))


def _in_whole_env(
    policies: PolicySet, env: EnvFactory, groups: Groups, prefix: str
) -> FittedSource:
    source = FittedSource(policies, groups, prefix=prefix)
    source.check_env(env.open())
    if not groups:
        probe_policies(policies, env)
    return source


def _groups(policies: PolicySet, env: EnvFactory) -> Groups:
    """Return the groups that the policies decide for, if the env's agents are members of groups."""
    if not isinstance(env, UserEnvFactory | HostedEnvFactory):
        return team_of(env) if policies.is_for_members else {}
    if env.shows_members:
        with suppress(UserError):
            policies.check_env(as_grouped(env.open(), env.groups))
            return env.groups
    return {}
