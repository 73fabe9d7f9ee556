"""The policies of other runs and checkpoints that a command refers to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.core import AgentId
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.referenced import Referenced, find_referenced
from visualizer.loading.seating import Contender, seat
from visualizer.options.loading import LoadOptions
from visualizer.options.references import STAND_INS, Reference
from visualizer.policies.lineup import PolicySource, Seat
from visualizer.policies.mapping import matches
from visualizer.policies.stand_ins import StandIn
from visualizer.rllib.checkpoints.locate import CheckpointPath
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies, with_own_rules
from visualizer.user_code.imports import UserCode


class Guests:
    """What the rules of --policy-map refer to, other than the loaded checkpoint's policies.

    Each is found and loaded once, so that all checkpoints of a sweep meet the same opponents.
    """

    def __init__(self, loaded: Mapping[str, Contender] | None = None) -> None:
        """`loaded` holds runs that were given as objects, by the text that stands for them."""
        self.contenders = dict(loaded or {})
        self._found: dict[str, Referenced] = {}
        self._policies = WeakValueDictionary[tuple[CheckpointPath, str], PolicySet]()

    def find(self, options: LoadOptions, run: Referenced | None) -> None:
        """Find the files of each rule, or refuse it. `run` is the run in hand."""
        own = list(run.checkpoint.policies) if run else []
        for glob, text in foreign_rules(options, own).items():
            if text in self._found and run and _is_of_another(text, self._found[text], run):
                del self._found[text]
                self.contenders.pop(text, None)
            if text in STAND_INS or text in self._found or text in self.contenders:
                continue
            if not Reference.parse(text).is_found:
                raise UserError(
                    f"{Flag('policy_map', {glob: text})} names no policy of this checkpoint, and "
                    f"no run: {Reference.parse(text).result} does not exist. Policies: "
                    f"{listed(own)}."
                )
            if options.python:
                raise UserError(
                    f"{Flag('python')} plays one checkpoint's policies, so it cannot seat {text}. "
                    "Drop it, or seat `random` or `idle`."
                )
            self._found[text], *others = find_referenced(text, run)
            if others:
                all_found = [each.reference for each in (self._found[text], *others)]
                raise UserError(
                    f"{Flag('policy_map', {glob: text})} stands for several, and a seat takes "
                    f"one. Choose from: {listed(all_found)}."
                )

    def load(self, found: Referenced, options: LoadOptions, code: UserCode) -> Contender:
        """Restore the policies of a reference. References that would load alike share them."""
        rules, reference = with_own_rules(options, found.checkpoint).policy_map, found.reference
        key = found.checkpoint.location, repr((rules, options.config, options.run))
        if (policies := self._policies.get(key)) is None:
            try:
                policies = load_policies(found.checkpoint, options, code.modules)
            except UserError as error:
                raise UserError(f"{reference} cannot be loaded. {error}") from error
            self._policies[key] = policies
        return Contender(str(reference), found.prefix, policies, code, reference.policy)

    def seats(
        self,
        options: LoadOptions,
        run: Referenced | None,
        own: PolicySource,
        env: EnvFactory,
        code: UserCode,
    ) -> tuple[Seat, ...]:
        """Return a seat for each rule, in order. `own` plays those that name the run's policies."""
        foreign = foreign_rules(options, run.checkpoint.policies if run else ())
        by_rule, seats = agents_by_rule(options, env.open().agents), []
        for glob in by_rule if foreign else ():
            if (text := foreign.get(glob)) is None:
                seats.append(Seat(glob, own))
            elif text in STAND_INS:
                seats.append(Seat(glob, stand_in(text)))
            else:
                contender = self._contender(text, options, run, code)
                seats.append(Seat(glob, seat(contender, env, glob, by_rule[glob])))
        code.activate()
        return tuple(seats)

    def _contender(
        self, text: str, options: LoadOptions, run: Referenced | None, code: UserCode
    ) -> Contender:
        if text not in self.contenders:
            found = self._found[text]
            # --config and --run speak of the run in hand.
            changes = {} if run and found.trial == run.trial else {"config": None, "run": None}
            loading = replace(options, policy_map=None, **changes)  # type: ignore[arg-type]
            self.contenders[text] = self.load(found, loading, code)
        return self.contenders[text]


def _is_of_another(text: str, found: Referenced, run: Referenced) -> bool:
    """Whether a reference with no RESULT was found while another run was in hand."""
    wanted = Reference.parse(text)
    if wanted.result or wanted.checkpoint:
        return not wanted.result and found.trial.path != run.trial.path
    return found.checkpoint.location != run.checkpoint.location


def stand_in(name: str) -> StandIn:
    """Return the stand-in that the reference `random` or `idle` means."""
    return StandIn("random" if name == "random" else "idle")


def foreign_rules(options: LoadOptions, policies: Collection[str]) -> dict[str, str]:
    """Return the rules of --policy-map that name none of `policies`."""
    return {glob: text for glob, text in (options.policy_map or {}).items() if text not in policies}


def agents_by_rule(options: LoadOptions, agents: Sequence[AgentId]) -> dict[str, list[AgentId]]:
    """Return, for the glob of each rule of --policy-map, the agents that it is first to match."""
    found: dict[str, list[AgentId]] = {glob: [] for glob in options.policy_map or ()}
    for agent in agents:
        if glob := next((each for each in found if matches(agent, each)), None):
            found[glob].append(agent)
    return found
