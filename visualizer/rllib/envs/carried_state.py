"""Find out whether an env keeps state across resets, as the one copy that RLlib plays in may."""

import warnings
from contextlib import closing, suppress

from visualizer.adapters.factory import EnvFactory
from visualizer.core import BatchEnv, Decisions
from visualizer.episodes.checksum import step_checksum
from visualizer.errors import EpisodeError, UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup, policy_for
from visualizer.policies.random_play import RandomPlay
from visualizer.rollout import run_episodes

_PROBE_SEED = 20_180_101  # No env is likely to use this seed itself.
_FIRST_EPISODE_STEPS = 1000
# A repeat may look the same by chance, as when a coin decides who begins, so there are several.
_REPEATED_STEPS = (100, 3, 3, 3, 3, 3, 3)


def keeps_state(factory: EnvFactory, lineup: Lineup, horizon: int | None) -> bool:
    """Tell whether a used copy of the env plays a seed differently than a fresh copy does.

    An env whose fresh copies differ among themselves has no fixed order of episodes to keep.
    """
    with warnings.catch_warnings(action="ignore"):
        # Random play refuses some spaces, such as a Box with no bounds. The lineup then plays.
        for each in (lineup.without(["*"], RandomPlay()), lineup):
            with suppress(
                EpisodeError, UserError
            ):  # Play will raise the same error, and report it.
                return _Probe(factory, each, horizon).keeps_state()
    return False


class _Probe:
    """Plays an episode once, and then the same actions in other circumstances."""

    def __init__(self, factory: EnvFactory, lineup: Lineup, horizon: int | None) -> None:
        self._factory, self._lineup = factory, lineup
        self._steps = min(horizon or _FIRST_EPISODE_STEPS, _FIRST_EPISODE_STEPS)
        self._decisions: list[Decisions] = []
        self._checksums: list[int] = []

    def keeps_state(self) -> bool:
        seed, steps = _PROBE_SEED, _REPEATED_STEPS[0]
        with closing(self._factory.open(keeps_copies=True)) as used:
            self._record(used)
            remembers = not all(self._repeats(used, seed, each) for each in _REPEATED_STEPS)
            varies_when_used = not (remembers or self._repeats(used, seed + 1, steps))
        if not (remembers or varies_when_used):
            return False
        # A constructor that seeds the global generators makes fresh copies ignore their seed.
        with closing(self._factory.open()) as fresh:
            return self._repeats(fresh, seed if remembers else seed + 1, steps)

    def _record(self, env: BatchEnv) -> None:
        policy = policy_for([self._lineup], env, PlayOptions())
        with suppress(EpisodeError):  # An env may refuse a random move. The steps so far will do.
            for transition in run_episodes(env, policy, [_PROBE_SEED], self._steps):
                self._decisions.append(transition.decisions)
                self._checksums.append(step_checksum(transition.after))

    def _repeats(self, env: BatchEnv, seed: int, steps: int) -> bool:
        """Tell whether the recorded actions give the recorded results for so many steps."""
        with suppress(EpisodeError):
            for time, checksum in enumerate(self._checksums[: steps + 1]):
                actions = {agent: each.action for agent, each in self._decisions[time].items()}
                if step_checksum(env.step(actions) if time else env.reset([seed])) != checksum:
                    return False
            return True
        return False
