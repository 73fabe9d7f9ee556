"""Which agents take part, and whether stand-ins can replace them."""

import glob
from collections.abc import Sequence
from pathlib import Path

from visualizer.config import PlayOptions
from visualizer.execution.chunks import Chunk, Lane
from visualizer.execution.conditions import Condition
from visualizer.execution.play import FinishedEpisode, play_chunk
from visualizer.policies.mapping import check_patterns, matches
from visualizer.policies.stand_ins import StandIn, StandInPolicy


def find_agents(condition: Condition, options: PlayOptions) -> list[str]:
    """Return the declared agents; or, if the env declares none, those of the first episode."""
    if declared := condition.env.open().agents:
        return [str(agent) for agent in declared]
    finished: list[FinishedEpisode] = []
    chunk = Chunk([Lane(0, 0, condition.lineup)], condition.env, condition.horizon, options)
    play_chunk(chunk, Path(), finished)
    return [agent.agent for agent in finished[0].totals.agents]


def select_agents(option: str, patterns: Sequence[str], agents: Sequence[str]) -> list[str]:
    """Return the agents that match a pattern. One that matches none is refused."""
    check_patterns(option, patterns, agents)
    return [agent for agent in agents if any(matches(agent, pattern) for pattern in patterns)]


def exact_patterns(agents: Sequence[str]) -> tuple[str, ...]:
    """Return patterns that match these agents and no others."""
    return tuple(map(glob.escape, agents))


def check_stand_ins(condition: Condition) -> None:
    """Refuse now what would otherwise fail when the first stand-in acts."""
    env = condition.env.open()
    stand_ins = StandInPolicy(env, [0], condition.lineup.default.action_space)
    for agent in env.agents:
        if isinstance(source := condition.lineup.source_for(agent), StandIn):
            stand_ins.check(source, agent)
