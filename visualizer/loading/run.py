"""A loaded run: the policies, the env and the lineup that an analysis starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from visualizer.adapters.factory import EnvFactory
from visualizer.core import EnvSpec, Groups
from visualizer.errors import Flag, UserError
from visualizer.loading.checkpoints import FoundCheckpoint, in_its_trial
from visualizer.options.declaration import as_json
from visualizer.options.loading import LoadOptions
from visualizer.options.references import brief
from visualizer.policies.fitted import FittedSource
from visualizer.policies.lineup import Lineup, Seat
from visualizer.policies.random_play import RandomPlay
from visualizer.policies.source import PolicySource, ScriptedSource
from visualizer.portable.inexact import missing_so_far
from visualizer.rllib.checkpoints.locate import Trial
from visualizer.rllib.policy_set import PolicySet
from visualizer.system.secrets import Cleaner
from visualizer.user_code.imports import UserCode

if TYPE_CHECKING:
    from visualizer.loading.entrants import Entrant, EntrantFinder

_RANDOM_PLAY = RandomPlay()
_FEW_SETTINGS, _LONGEST_SETTING = 2, 40  # in a label


@dataclass(frozen=True)
class LoadedRun:
    """What an analysis starts from: whose policies play, in which env, and for how long."""

    options: LoadOptions
    policies: PolicySet | None
    env_if_loaded: EnvFactory | None
    horizon: int | None = None
    code: UserCode = field(default_factory=UserCode)
    groups: Groups = field(default_factory=dict)  # the groups whose members are the env's agents
    trial: Trial | None = None  # None if no checkpoint plays
    own_source: PolicySource | None = None  # what plays by default, if not `policies` as they are
    seats: tuple[Seat, ...] = ()  # the seats of --policy-map, if it names any entrant
    # the entrants that play, by their reference
    entrants: Mapping[str, "Entrant"] = field(default_factory=dict)
    finder: "EntrantFinder | None" = None  # shared with its other checkpoints

    def __post_init__(self) -> None:
        if self.policies and self.groups and not self.own_source:
            object.__setattr__(self, "own_source", FittedSource(self.policies, self.groups))

    @property
    def env(self) -> EnvFactory:
        """The env. A run that was loaded without one is refused."""
        if self.env_if_loaded is None:
            raise UserError(
                "This run was loaded with env=False, so it offers actor() only. Load it again "
                "without env=False."
            )
        return self.env_if_loaded

    @property
    def source(self) -> PolicySource:
        """The source that plays every agent to which no seat gives another source."""
        return self.own_source or self.policies or _RANDOM_PLAY

    @property
    def lineup(self) -> Lineup:
        """What plays each agent."""
        return Lineup(self.source, self.seats)

    @property
    def users_parts(self) -> list[object]:
        """The objects through which the user's code for the env and the policies is reached."""
        players = [self.env_if_loaded, self.policies, *self.lineup.sources]
        return [part for each in filter(None, players) for part in each.users_parts]

    @property
    def foreign_rules(self) -> dict[str, str]:
        """The rules of --policy-map that name an entrant, and not a policy of this checkpoint."""
        own = self.policies.checkpoint.policies if self.policies else ()
        return {g: text for g, text in (self.options.policy_map or {}).items() if text not in own}

    @property
    def origin(self) -> FoundCheckpoint | None:
        """Its checkpoint, from which references with no RESULT start."""
        if self.trial is None or self.policies is None:
            return None
        return in_its_trial(self.trial, self.policies.checkpoint)

    @property
    def policy_ids(self) -> list[str]:
        """The names that the tables can give to its own policies and to those of its entrants."""
        own = list(self.policies.checkpoint.policies) if self.policies else []
        return own + [name for each in self.entrants.values() for name in each.policy_ids]

    @property
    def label(self) -> str:
        """A short name, as the player shows it."""
        player = (
            self.own_source.label if isinstance(self.own_source, ScriptedSource) else "random play"
        )
        parts = [self.env_if_loaded.name if self.env_if_loaded else None, player]
        parts[0] = ", ".join(filter(None, [parts[0], parts[0] and self.env.variant]))
        if self.policies:
            number = self.policies.checkpoint.location.number
            checkpoint = None if number is None else f"checkpoint {number}"
            parts[1:] = self.policies.algorithm, self._trial_name, checkpoint
        parts += self._scenario
        seated = (f"{glob}={text.rpartition('/')[2]}" for glob, text in self.foreign_rules.items())
        missing = (f"played anyway: {each}" for each in missing_so_far())
        return " · ".join(filter(None, [*parts, *seated, *missing]))

    @property
    def _trial_name(self) -> str:
        trial = self.policies and self.policies.checkpoint.location.trial
        return brief(trial.name) if trial else ""

    @property
    def _scenario(self) -> list[str]:
        """The settings of the env that the user gave, or all if there are only a few."""
        config = self.env_if_loaded.config if self.env_if_loaded else {}
        shown = config if len(config) <= _FEW_SETTINGS else self.options.env_config or {}
        clean = Cleaner().setting(as_json(shown)).items()
        texts = (f"{key}={value}" for key, value in clean if isinstance(value, str | int | float))
        return [each for each in texts if len(each) <= _LONGEST_SETTING and "/" not in each][
            :_FEW_SETTINGS
        ]

    def require_own_policies(self, what: str, *, takes_members: bool = False) -> None:
        """Refuse `what`, which works on the checkpoint's policies as RLlib has them."""
        if self.foreign_rules:
            raise UserError(
                f"{what} works on one checkpoint's own policies, and {Flag('policy_map')} seats "
                f"{', '.join(self.foreign_rules.values())}. Load each run by itself."
            )
        if self.policies and self.groups and not takes_members:
            raise UserError(
                f"{what} does not work on the members of a group. Drop {Flag('members', True)}. A "
                "QMIX run always shows members, so load it with env=False to get the group's "
                f"actor, or pass {Flag('python')}."
            )

    def env_spec(self) -> EnvSpec:
        """Return what the env declares. With no env, return what the checkpoint says about it."""
        if self.env_if_loaded is None and self.policies:
            return self.policies.trained_env()
        return self.env.open()
