"""Find out which agents take part in an env, and select some of them by the user's globs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from visualizer.adapters.suites import Scenery
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import split
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.execution.play import FinishedEpisode, play_chunk
from visualizer.options.playing import AnalysisOptions
from visualizer.portable.envs.layers import layers
from visualizer.portable.globs import check_patterns, exact_patterns, matches, matches_any


def find_agents(
    condition: Condition, options: AnalysisOptions, enough: Sequence[str] = ()
) -> list[str]:
    """Return the agents that the env declares. If it declares none, play to see who appears.

    Play stops early once every pattern in `enough` matches an agent.
    """
    if declared := condition.env.open().agents:
        return [str(agent) for agent in declared]
    found: dict[str, None] = {}
    # The first episode plays alone, so that its agents come first and in their own order.
    for episodes in filter(None, (condition.episodes[:1], condition.episodes[1:])):
        evaluation = Evaluation(
            "agents", [replace(condition, episodes=episodes)], id, options.batch_size
        )
        for chunk in split(evaluation, lambda _: None, options):
            finished: list[FinishedEpisode] = []
            play_chunk(chunk, Path(), finished)
            found |= {agent.agent: None for each in finished for agent in each.totals.agents}
            if enough and all(any(matches(agent, p) for agent in found) for p in enough):
                return list(found)
    return list(found)


def select_agents(option: str, patterns: Sequence[str], agents: Sequence[str]) -> list[str]:
    """Return the agents that match any pattern. A pattern that matches no agent is refused."""
    check_patterns(option, patterns, agents)
    return [agent for agent in agents if matches_any(agent, patterns)]


def absent_patterns(
    condition: Condition, options: AnalysisOptions, without: Sequence[str], active: int | None
) -> tuple[str, ...]:
    """Return patterns for the agents that --without and --agents-active leave out."""
    if not without and active is None:
        return ()
    agents = find_agents(condition, options, without if active is None else ())
    check_patterns("without", without, agents)
    if active is not None and not 0 <= active <= len(agents):
        raise UserError(
            f"{Flag('agents_active').name} is {active}, but the env has {len(agents)} agents. "
            f"Give a number from 0 to {len(agents)}."
        )
    return (*without, *exact_patterns([] if active is None else agents[active:]))


def check_positions(condition: Condition, key: str | None) -> None:
    """Refuse maps of an env that gives no positions. An info `key` can only be checked in play."""
    example = condition.env.open().example
    if key is None and example is not None and not Scenery(layers(example)).has_positions:
        raise UserError(
            f"{Flag('maps', True)} needs the agents' positions. Name the info that holds x and y "
            f"with {Flag('position', 'KEY')}, or give the env a method agent_positions() that "
            "returns them by agent."
        )
