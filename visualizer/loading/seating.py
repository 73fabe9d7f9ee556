"""Give seats to what the user names: in --policy-map, as an entrant, or as the stand-in."""

from dataclasses import replace

from visualizer.errors import Flag, UserError
from visualizer.loading.entrants import (
    Entrant,
    EntrantFinder,
    TrainedEntrant,
    fit_to_seats,
    is_scripted,
    scripted_source,
)
from visualizer.loading.run import LoadedRun
from visualizer.loading.self_check import load_guest
from visualizer.policies.lineup import Seat
from visualizer.policies.source import PolicySource, ScriptedSource
from visualizer.policies.stand_ins import BEHAVIOURS
from visualizer.portable.globs import check_patterns, first_match
from visualizer.portable.inexact import refuse_inexact
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.hosted.policies import HostedPolicies


def as_reference(given: object, finder: EntrantFinder) -> str:
    """Return the text by which `finder` knows a reference, a loaded run or another object."""
    if isinstance(given, LoadedRun):
        return _name_run(given, finder)
    if isinstance(given, str) or not is_scripted(given):
        return str(given)
    source = scripted_source(given, None)
    return finder.name(given, [source.label], lambda label: replace(source, label=label))


def _name_run(run: LoadedRun, finder: EntrantFinder) -> str:
    origin, policies = run.origin, run.policies
    if isinstance(source := run.own_source, ScriptedSource):
        return finder.name(run, [source.label], lambda label: replace(source, label=label))
    if origin is None or policies is None:
        raise UserError(
            f"The run '{run.label}' has no trained policies, so it cannot take a seat. For random "
            'play give "random".'
        )
    guest = policies.as_guest()
    labels = origin.prefix.removesuffix("::"), origin.checkpoint.location.address
    return finder.name(
        run,
        labels,
        lambda label: TrainedEntrant(label, f"{label}::", guest, run.code, "", origin.trial),
    )


def with_seats(run: LoadedRun, finder: EntrantFinder, *, plays: bool) -> LoadedRun:
    """Return the run with a seat for each rule of --policy-map, if any rule names an entrant.

    If the run `plays`, its own policies must fit the agents that the entrants leave to them.
    """
    rules, foreign = run.options.policy_map or {}, run.foreign_rules
    if not foreign:
        return run
    origin, entrants = run.origin, dict[str, Entrant]()
    for text in foreign.values():
        (entrants[text],) = finder.find(text, origin, run.options, run.code, is_rule=True)
    if run.env_if_loaded is None:
        return run
    everyone = run.env.open().agents
    check_patterns("policy_map", rules, everyone)
    glob_of = {agent: first_match(agent, zip(rules, rules, strict=True)) for agent in everyone}
    if plays and run.policies and not isinstance(run.policies, HostedPolicies):
        left = [agent for agent in everyone if glob_of[agent] not in foreign]
        run = replace(run, own_source=fit_to_seats(run.policies, run.env, left))
    seats = []
    for glob, text in rules.items():
        agents = [agent for agent in everyone if glob_of[agent] == glob]
        is_own = glob not in foreign
        seats.append(
            Seat(glob, run.source if is_own else entrants[text].source_for(run.env, glob, agents))
        )
    run.code.activate()
    return replace(run, seats=tuple(seats), entrants={**run.entrants, **entrants})


def own_source(run: LoadedRun) -> PolicySource:
    """Return what plays all agents of `run` where --policy-map does not apply."""
    rules, policies, agents = run.options.policy_map or {}, run.policies, run.env.open().agents
    if policies and len(rules) > len(run.foreign_rules):
        # The rules that name its own policies are a part of the mapping that it was loaded with.
        checkpoint = read_checkpoint(policies.checkpoint.location)
        try:
            plain = load_guest(checkpoint, replace(run.options, policy_map=None), run.code)
            return fit_to_seats(plain, run.env, agents)
        except UserError:
            refuse_inexact(
                f"The run cannot be played without the rules of {Flag('policy_map').name} that "
                "name its own policies, so those would apply from the start.",
                f"Drop {Flag('from_step').name}.",
            )
    return run.source


def find_stand_in(reference: object, run: LoadedRun) -> ScriptedSource:
    """Return the source that plays the absent agents of `run`."""
    if not is_scripted(reference):
        raise UserError(
            f"{Flag('missing_agents_behaviour').name} is {reference!r}. "
            f"Choose from: {', '.join(BEHAVIOURS)}; or name a function, as in bot.py:act."
        )
    source = scripted_source(reference, run.code)
    namesakes = (each for each in run.entrants.values() if each.label == source.label)
    if any(each.description() != source.description() for each in namesakes):
        return replace(source, label=f"{source.label} (stand-in)")
    return source
