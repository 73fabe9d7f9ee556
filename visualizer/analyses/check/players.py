"""Who plays in a check of one trial, and in which conditions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from gymnasium.spaces import Box, Discrete

from visualizer.analyses.analysis import Stage
from visualizer.analyses.check import CheckOptions
from visualizer.analyses.check.evidence import RANDOM
from visualizer.analyses.check.spaces import AgentSpaces, spaces_of
from visualizer.analyses.evaluate.entrants import own_lineups, with_policy_map
from visualizer.analyses.evaluate.games import EPISODES_AHEAD, Side, against, find_sides
from visualizer.core import Transition
from visualizer.episodes.data import EpisodeTotals
from visualizer.execution.play import StepCallback
from visualizer.loading.checkpoints import FoundCheckpoint, in_its_trial
from visualizer.loading.entrants import Entrant, EntrantFinder, TrainedEntrant
from visualizer.loading.field import Field
from visualizer.loading.plan import Condition
from visualizer.options.playing import ModeOptions
from visualizer.options.references import Reference
from visualizer.policies.fitted import FittedSource
from visualizer.policies.lineup import Lineup
from visualizer.policies.random_play import legal_actions
from visualizer.policies.source import EnvView
from visualizer.policies.stand_ins import CONSTANT, StandIn
from visualizer.portable.globs import exact_patterns
from visualizer.rllib.checkpoints.locate import CheckpointPath

_MOST_CONSTANTS = 16


class Player(NamedTuple):
    """Something that is scored.

    Attributes:
        name: What a sentence calls it.
        key: It is the same for players whose episodes are the same.
        games: Its conditions, each with the sides that it is scored by. None stands for all agents.
        checkpoint: The checkpoint that plays, if one does.
    """

    name: str
    key: tuple[str, ...]
    games: Sequence[tuple[Condition, Sequence[Side | None]]] = ()
    checkpoint: CheckpointPath | None = None


class Cast:
    """Makes the players of one trial.

    Attributes:
        name: The trial's name.
        origin: The checkpoint that is checked, in its whole trial. A function has none.
        lineup: What plays in that checkpoint.
    """

    def __init__(
        self, stage: Stage[CheckOptions], field: Field, entrant: Entrant, name: str
    ) -> None:
        self._stage, self._field, self._entrant, self.name = stage, field, entrant, name
        self.origin: FoundCheckpoint | None = None
        if isinstance(entrant, TrainedEntrant) and entrant.trial:
            self.origin = in_its_trial(entrant.trial, entrant.policies.checkpoint)
        self.lineup = self._lineup_of(entrant)
        self._usual = stage.condition_of(self.lineup, "", range(EPISODES_AHEAD), field.run)
        self.env = json.dumps([field.run.env.name, repr(field.run.env.config)])

    @cached_property
    def agents(self) -> list[str]:
        """The agents that the trial's policies play."""
        self._usual.check(self._stage.options)
        found = self._stage.find_agents(replace(self._usual, episodes=range(1)))
        return list(filter(self.lineup.is_default, found))

    @cached_property
    def sides(self) -> list[Side]:
        """The sides that its policies play, if the agents are opposed."""

        def preview(lineups: Sequence[Lineup], note: StepCallback) -> Iterator[EpisodeTotals]:
            return self._stage.preview(
                [replace(self._usual, lineup=e) for e in lineups], None, note
            )

        everyone = self._stage.find_agents(replace(self._usual, episodes=range(1)))
        rivals = [self.lineup, self._lineup_of(StandIn(RANDOM))]
        found = find_sides(self._usual.env, rivals, everyone, preview)
        return [own for side in found if (own := tuple(filter(self.lineup.is_default, side)))]

    def spaces(self) -> dict[str, AgentSpaces]:
        """Return the spaces of the agents that its policies play."""
        env = self._env_view()
        ids = {str(agent): agent for agent in env.agents}
        return {agent: spaces_of(env.agent_spec(ids.get(agent, agent))) for agent in self.agents}

    @property
    def sees_raw_numbers(self) -> bool:
        """Whether no filter, connector or model of the user's could scale the observations."""
        if not isinstance(self._entrant, TrainedEntrant):
            return False
        policies = self._entrant.policies
        has_connector = any(v for k, v in policies.config.items() if "env_to_module_connector" in k)
        has_filter = policies.config.get("observation_filter") not in (None, "NoFilter")
        return policies.self_check == "not needed" and not (has_connector or has_filter)

    @property
    def samples(self) -> bool | None:
        """Whether it usually samples, or None if it has only one way to choose its actions."""
        if not isinstance(self._entrant, TrainedEntrant):
            return None
        greedy, everyone = self._entrant.policies.greedy_policies, ModeOptions(deterministic=True)
        if greedy(everyone) == greedy(ModeOptions(sample=True)):
            return None
        return greedy(self._stage.options) != greedy(everyone)

    def own(self) -> Player:
        """Return the checkpoint or the function that is checked."""
        player = self.of(self._entrant)
        return player._replace(games=[(self._usual, [*self.sides] or [None])])

    def of(self, entrant: Entrant, name: str = "") -> Player:
        """Return the player that an entrant is."""
        found = entrant.description() or {}
        source, place = entrant.label, None
        if isinstance(entrant, TrainedEntrant):
            source, place = found["path"], entrant.policies.checkpoint.location
        key = source, str(found.get("sha256"))
        player = self._playing(name or entrant.label, key, self._lineup_of(entrant))
        return player._replace(checkpoint=place)

    def named(self, reference: str, name: str = "") -> Player:
        """Return a baseline, or with `@N` a checkpoint of the same trial."""
        run, is_own = self._field.run, reference.startswith("@")
        if is_own and isinstance(self._entrant, TrainedEntrant):
            reference = str(Reference.parse(reference)._replace(policy=self._entrant.policy))
        finder = run.finder or EntrantFinder()
        return self.of(finder.find(reference, self.origin, run.options, run.code)[0], name)

    def in_other_mode(self) -> Player:
        """Return it with the best action if it usually samples, or the reverse."""
        source = cast(FittedSource, self.lineup.default)
        lineup = replace(self.lineup, default=replace(source, is_greedy=self.samples))
        name, own = "the best action" if self.samples else "sampling", self.own()
        return self._playing(name, (*own.key, name), lineup)._replace(checkpoint=own.checkpoint)

    def without(self, agent: str) -> Player:
        """Return it with one agent acting at random."""
        lineup = self.lineup.without(exact_patterns([agent]), StandIn(RANDOM))
        return self._playing(f"{agent} at random", (*self.own().key, "without", agent), lineup)

    def constants(self) -> dict[str, str]:
        """Return the name of each constant action that is always allowed, by its reference."""
        env = self._env_view()
        own = [each for each in env.agents if self.lineup.is_default(each)]
        spaces = [env.agent_spec(each).action_space for each in own]
        if not spaces or any(each != spaces[0] for each in spaces):
            return {}
        if isinstance(space := spaces[0], Box) and space.is_bounded():
            middle = ((space.low + space.high) / 2).astype(space.dtype)
            levels = {"lowest": space.low, "middle": middle, "highest": space.high}
            return {
                CONSTANT + json.dumps(action.tolist()): f"always taking the {name} action"
                for name, action in levels.items()
            }
        if not isinstance(space, Discrete) or int(space.n) > _MOST_CONSTANTS:
            return {}
        allowed = np.ones(int(space.n), bool)

        def note(transition: Transition, _: object) -> None:
            for agent, step in transition.after.agents.items():
                if agent in own and (legal := legal_actions(agent, step, space)) is not None:
                    allowed[:] &= legal.all(axis=0)

        at_random = replace(self._usual, lineup=self._lineup_of(StandIn(RANDOM)))
        list(self._stage.preview([at_random], 100, note))
        name_of, actions = spaces_of(env.agent_spec(own[0])).action_name, np.flatnonzero(allowed)
        return {
            f"{CONSTANT}{k}": f"always taking {name_of(k)}"
            for k in (actions + int(space.start)).tolist()
        }

    def _env_view(self) -> EnvView:
        return EnvView(self._usual.env.open(), trained=self.lineup.default)

    def _lineup_of(self, entrant: Entrant) -> Lineup:
        field = replace(self._field, entrants=[entrant])
        return with_policy_map(own_lineups(field, (), plays_first=False)[0], field)

    def _playing(self, name: str, key: tuple[str, ...], lineup: Lineup) -> Player:
        """Among opponents, a player takes each side against the checkpoint that is checked."""
        if len(self.sides) < 2:
            alone = replace(self._usual, lineup=lineup)
            return Player(name, (self.env, *key), [(alone, [*self.sides] or [None])])
        rival = str((self._entrant.description() or {}).get("sha256"))
        lineups = (against(lineup, side, self.lineup) for side in self.sides)
        games = [
            (replace(self._usual, lineup=with_policy_map(each, self._field)), [side])
            for each, side in zip(lineups, self.sides, strict=True)
        ]
        return Player(name, (self.env, *key, rival), games)
