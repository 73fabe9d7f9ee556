"""Measure what policies attend to, in episodes that were played."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from visualizer.analyses.explain import ExplainOptions
from visualizer.analyses.explain.questioning import Follower
from visualizer.analyses.explain.variants import Blur, Feature, features_of, picture_of, swapped
from visualizer.core import AgentId, AgentSpec, Array, Step
from visualizer.episodes.data import GRID, Block, EpisodeData, Track, join_tracks
from visualizer.episodes.observations import ObservationLayout
from visualizer.errors import UserError, listed
from visualizer.loading.plan import Condition
from visualizer.policies.source import PolicySource, ScriptedSource
from visualizer.policies.user_function import UserFunction
from visualizer.portable.calling import asks_for_env
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.portable.state.fresh import fresh, retaken
from visualizer.portable.state.snapshot import Snapshot
from visualizer.rllib.policy_set import PolicySet
from visualizer.spaces.packing import joined
from visualizer.system.randomness import stable_hash

# About so many decisions of each policy are measured, or fewer if each replays its episode.
DECISIONS, SLOW_DECISIONS = 600, 60
_KEPT_OBSERVATIONS, _MOST_DONORS, _MOST_VARIANTS = 256, 4, 256


@dataclass
class Findings:
    """What was measured of one policy on one kind of observation.

    Attributes:
        seen: A sample of its observations in all episodes, from which features are swapped in.
        shifts: By episode, for each measured decision, how far each feature moves the action.
        varied: The places of the features whose swaps have ever changed an observation.
        responses: For each measured decision, the observed numbers and the action's numbers.
        saliency: The sum of the maps of the policy and of the value, over the measured decisions.
    """

    policy: str
    spec: AgentSpec
    seen: list[tuple[float, Array]] = field(default_factory=list)  # each with a random rank
    features: Sequence[Feature] = ()
    shifts: dict[int, list[Array]] = field(default_factory=lambda: defaultdict(list))
    varied: set[int] = field(default_factory=set)
    responses: list[tuple[Array, Array]] = field(default_factory=list)
    saliency: Any = 0.0

    def __post_init__(self) -> None:
        self.layout, self.picture = ObservationLayout(self.spec), picture_of(self.spec)

    @property
    def sample(self) -> Array:
        """The observations in `seen`, as a column."""
        return joined([each for _, each in self.seen])


class Attention:
    """Samples the observations of all episodes first, and then questions the policies.

    Attributes:
        findings: What was measured, by policy and observation space.
    """

    def __init__(self, played: Condition, agents: Sequence[str], options: ExplainOptions) -> None:
        self._lineup, self._env, self._options = played.lineup, played.env.open(), options
        self._episodes = len(played.episodes)
        self.findings: dict[tuple[str, str], Findings] = {}
        self._space_of = cache(lambda agent: repr(self._env.agent_spec(agent).observation_space))
        asked = [agent for agent in agents if options.agent in (None, agent)]
        if not any(map(self.explains, asked)):
            raise UserError(
                f"Nothing that plays {listed(asked)} can be questioned: it acts at random, is "
                "idle, or is a function that reads `env` and not its observation. Give a trained "
                "run, or a function of the observation."
            )

    def explains(self, agent: AgentId) -> bool:
        """Tell whether an agent is asked for, and is played by what reads its observations."""
        source = self._lineup.source_for(agent)
        reads = isinstance(source, UserFunction) and not asks_for_env(source.function)
        is_asked = self._options.agent in (None, str(agent))
        return is_asked and (reads or not isinstance(source, ScriptedSource))

    def sample(self, episode: EpisodeData, block: Block) -> None:
        """Keep a fair sample of the observations in a block."""
        rng = np.random.default_rng(stable_hash("sample", episode.totals.seed, block.first_frame))
        policies = episode.totals.policies
        for step, taken in block.steps:
            for agent in filter(self.explains, taken):
                findings = self._findings(agent, policies[str(agent)])
                findings.seen.append((rng.random(), step.agents[agent].observation))
        for each in self.findings.values():
            each.seen = sorted(each.seen, key=lambda pair: pair[0])[:_KEPT_OBSERVATIONS]

    def question(
        self, episode: EpisodeData, advance: Callable[[float], None], *, shows: bool
    ) -> Iterator[Block]:
        """Measure some decisions of an episode, and yield its blocks.

        If it `shows`, all decisions are questioned, and the blocks' tracks hold the answers.
        """
        totals, policies = episode.totals, episode.totals.policies
        sources = {self._lineup.source_for(agent) for agent in policies if self.explains(agent)}
        followers = {source: self._follower(source, totals.seed) for source in sources}
        is_quick = all(each.is_quick for each in followers.values())
        if shows and not is_quick:
            warnings.warn(
                "The policy cannot copy its memory, so only some steps show what it attends to.",
                stacklevel=2,
            )
        budget = math.ceil((DECISIONS if is_quick else SLOW_DECISIONS) / self._episodes)
        turns = {
            name: _chosen_turns(episode, name, self.explains, budget)
            for name in set(policies.values())
        }
        for block in episode.blocks():
            rows: dict[str, list[Track]] = defaultdict(list)
            # The user's modules may draw from the global generators.
            own = IsolatedRandomState(stable_hash("explain", totals.seed, block.first_frame))
            with _without_memory(sources), own:
                for step, taken in block.steps:
                    for agent in filter(self.explains, taken):
                        is_counted = next(turns[policies[str(agent)]])
                        if is_counted or (shows and is_quick):
                            follower = followers[self._lineup.source_for(agent)]
                            findings = self._findings(agent, policies[str(agent)])
                            row = _measure(
                                findings,
                                follower,
                                step,
                                agent,
                                totals.seed,
                                totals.episode if is_counted else None,
                            )
                            rows[str(agent)].append(row)
                    for follower in followers.values():
                        follower.follow(step, taken)
            advance(len(block.steps))
            tracks = {
                agent: _with_rows(block.tracks[agent], own) for agent, own in rows.items() if shows
            }
            yield replace(block, tracks=block.tracks | tracks, steps=[])

    def _findings(self, agent: AgentId, policy: str) -> Findings:
        if (key := (policy, self._space_of(agent))) not in self.findings:
            spec = self._env.agent_spec(agent)
            if spec.observation_space is None:
                raise UserError(
                    f"The env declares no observation space for agent {agent!r}, so its features "
                    "are not known. Give the env an `observation_space` or `observation_spaces`."
                )
            self.findings[key] = Findings(policy, spec)
        return self.findings[key]

    def _follower(self, source: PolicySource, seed: int) -> Follower:
        lineup = self._lineup
        # The sampler of the run's own env cannot be shown other observations.
        asked = source.as_guest() if isinstance(source, PolicySet) else source
        plays = cache(lambda agent: lineup.source_for(agent) is source)
        return Follower(asked, plays, lineup.env_for(source, self._env), self._options, seed)


def _chosen_turns(
    episode: EpisodeData, policy: str, explains: Callable[[AgentId], bool], budget: int
) -> Iterator[bool]:
    """Yield, for each decision of a policy, whether it is among a random `budget` of them."""
    count = sum(
        e.actions for e in episode.totals.agents if e.policy == policy and explains(e.agent)
    )
    rng = np.random.default_rng(stable_hash("turns", episode.totals.seed, policy))
    chosen = set(rng.choice(count, min(budget, count), replace=False).tolist())
    return (turn in chosen for turn in range(count))


def _measure(
    findings: Findings,
    follower: Follower,
    step: Step,
    agent: AgentId,
    seed: int,
    episode: int | None,
) -> Track:
    """Question one decision, and return a row for its track. With an `episode`, it is counted."""
    own, layout = step.agents[agent].observation, findings.layout
    features = findings.features = findings.features or features_of(findings.spec, findings.sample)
    row: Track = {"step": np.array([step.time])}
    if features and (episode is not None or layout.numbers):
        rng = np.random.default_rng(stable_hash("donors", seed, agent, step.time))
        count = min(max(_MOST_VARIANTS // len(features), 1), _MOST_DONORS)
        donors = joined([findings.seen[k][1] for k in rng.integers(len(findings.seen), size=count)])
        answers = follower.ask(step, agent, swapped(own, donors, features))
        shifts = answers.shifts()[0].reshape(len(features), -1).mean(axis=1)
        if layout.numbers:
            row["importance"] = np.zeros((1, len(layout.names)), np.float32)
            for feature, shift in zip(features, shifts, strict=True):
                row["importance"][
                    0, layout.places_of(feature.part)[feature.places.start : feature.places.stop]
                ] = shift
        if episode is not None:
            findings.shifts[episode].append(shifts)
            constant = (k for k in range(len(features)) if k not in findings.varied)
            findings.varied |= {k for k in constant if features[k].differs(own, donors)}
            numbers = layout.number_column(own).get("observation", np.zeros((1, 0)))
            findings.responses.append((numbers[0], answers.actions[0].copy()))
    if findings.picture:
        blur = Blur(own, findings.picture)
        parts = [follower.ask(step, agent, each).shifts() for each in blur.columns()]
        maps = np.hstack(parts).reshape(2, *blur.spots).astype(np.float32)
        # The player lays saliency over a view, and shows that of a grid as two more channels.
        is_view = layout.view is not None
        row["saliency" if is_view else f"{GRID}saliency of the policy (0) and the value (1)"] = (
            np.nan_to_num(maps)[None]
        )
        findings.saliency = findings.saliency + maps * (episode is not None)
    return row


def _with_rows(track: Track, rows: Sequence[Track]) -> Track:
    """Add columns to a track, with zeros at the steps that `rows` lack."""
    added = join_tracks(rows)
    places = np.searchsorted(track["step"], added.pop("step"))
    columns = {
        name: np.zeros((len(track["step"]), *each.shape[1:]), np.float32)
        for name, each in added.items()
    }
    for name, values in added.items():
        columns[name][places] = values
    return track | columns


@contextmanager
def _without_memory(sources: Iterable[PolicySource]) -> Iterator[None]:
    """Refuse a function whose answers in the block go into a memory that cannot be copied."""
    functions = [each.function for each in sources if isinstance(each, UserFunction)]
    before, own = retaken(fresh()), Snapshot(*functions, beside=Snapshot())
    yield
    if change := next((each for each in own.changes() if not each.is_filled), None):
        refuse_inexact(
            f"The policy changes {change.name} as it acts, so questions would disturb its memory.",
            "Keep that memory in an instance of a class, and give the class as the policy.",
        )
    before.restore()
