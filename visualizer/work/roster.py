"""Who takes part, and who is to be replaced by a stand-in."""

import glob
from collections.abc import Sequence
from pathlib import Path

from visualizer.core import UserError
from visualizer.loading.setup import Setup
from visualizer.policies.mapping import check_patterns, matches
from visualizer.work.chunks import Assignment, Chunk, Finished, Mode, play_chunk, team_for


def roster(setup: Setup, mode: Mode, seed: int) -> list[str]:
    """The declared agents; or, if the env declares none, those of the first episode."""
    if declared := setup.declared_agents:
        return [str(agent) for agent in declared]
    finished: list[Finished] = []
    play_chunk(setup, Chunk(0, [Assignment(0, seed)], mode), Path(), finished)
    return [agent.agent for agent in finished[0].totals.agents]


def select(option: str, patterns: Sequence[str], agents: Sequence[str]) -> list[str]:
    check_patterns(option, patterns, agents)
    return [agent for agent in agents if any(matches(agent, pattern) for pattern in patterns)]


def exactly(agents: Sequence[str]) -> tuple[str, ...]:
    """Patterns that match these agents and no others."""
    return tuple(map(glob.escape, agents))


def absentees(
    setup: Setup, mode: Mode, seed: int, without: Sequence[str], active: int | None
) -> tuple[str, ...]:
    if not without and active is None:
        return ()
    agents = roster(setup, mode, seed)
    check_patterns("--without", without, agents)
    if active is not None and not 0 <= active <= len(agents):
        raise UserError(
            f"--agents-active is {active}, but the env has {len(agents)} agents. Give 0 to "
            f"{len(agents)}."
        )
    absent = (*without, *exactly([] if active is None else agents[active:]))
    check_stand_ins(setup, mode, absent)
    return absent


def check_stand_ins(setup: Setup, mode: Mode, absent: Sequence[str]) -> None:
    """Refuse now what would otherwise fail when the first stand-in acts."""
    env = setup.environment.open(mode.horizon)
    coalition = team_for(setup, env, [], mode)
    for agent in env.agents:
        if any(matches(agent, pattern) for pattern in absent):
            coalition.check(agent)
