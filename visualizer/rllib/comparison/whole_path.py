"""Compare the whole path: how the env is set up and stepped, and what the policies choose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import Groups
from visualizer.options.playing import PlayOptions
from visualizer.policies.groups import GroupedSource
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.rllib.comparison import Findings
from visualizer.rllib.comparison.envs import EnvComparison, is_same
from visualizer.rllib.comparison.judge import JudgedEpisode, judged_episodes
from visualizer.rllib.comparison.policies import PolicyComparison, seated_as
from visualizer.rllib.config import soft_horizon_of
from visualizer.rllib.envs.action_order import ActionOrder
from visualizer.rllib.envs.probes import keeps_state
from visualizer.rllib.full_algorithm import creator_for_rllib
from visualizer.rllib.hosted.in_process import in_process_host
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.rllib.policy_set import PolicySet

# An env may repeat itself by chance, as when a coin that no seed sets decides who begins.
_OUR_REPEATS, _THEIR_REPEATS = 12, 2


@dataclass(frozen=True)
class OurSide:
    """A run as our own loader has rebuilt it.

    Attributes:
        policies: Its policies.
        env: Its env, or None if that cannot be made here.
        groups: The groups whose members are the env's agents.
        horizon: The number of steps after which an episode ends.
    """

    policies: PolicySet
    env: EnvFactory | None = None
    groups: Groups = field(default_factory=dict)
    horizon: int | None = None


@contextmanager
def installed_judge(policies: PolicySet, env: EnvFactory) -> Iterator[HostedPolicies]:
    """Give the run as the installed RLlib restores it, in this process."""
    surroundings = env.surroundings if isinstance(env, UserEnvFactory) else nullcontext
    with in_process_host(surroundings) as host:
        yield HostedPolicies(policies.checkpoint, policies.options, host, creator_for_rllib(env))


def compare(ours: OurSide, judge: HostedPolicies, seeds: Sequence[int], steps: int) -> Findings:
    """Let RLlib play an episode of at most `steps` for each seed, and compare ours with those."""
    findings, played = Findings(judge.ray_version), judged_episodes(judge, seeds, steps)
    policies, groups = seated_as(played, ours.policies), ours.groups
    if not judge.env_factory().groups:  # QMIX plays a built-in game as one team, with no wrapper.
        groups = {}
    judged = [each.by_members(groups) for each in played] if groups else played
    source: PolicySource = GroupedSource(policies, groups) if groups else policies
    spec = (ours.env or judge.env_factory()).open()
    PolicyComparison(source, spec).add_to(findings, judged)
    if (env := ours.env) is None:
        findings.env_left_out = "it cannot be made in this Python"
        return findings
    # RLlib does not reset the env at a soft horizon, so we play on there too.
    horizon = None if soft_horizon_of(policies.config) else ours.horizon
    is_series = not env.is_thread_safe and keeps_state(env, Lineup(source), horizon, PlayOptions())
    if isinstance(env, UserEnvFactory) and isinstance(order := env.action_order, ActionOrder):
        env = env.ordered_by(replace(order, mapping=policies.mapping))
    is_batched = env.allows_batches and source.allows_batches
    envs = EnvComparison(env, groups, horizon, is_series or not env.makes_copies, is_batched)
    if difference := envs.first_difference(judged):
        again = (envs.first_difference(judged) for _ in range(_OUR_REPEATS))
        if all(each == difference for each in again) and _repeats(judge, played, steps):
            findings.env_difference = difference
        else:
            findings.env_left_out = "it does not repeat itself for a seed"
    return findings


def _repeats(judge: HostedPolicies, played: Sequence[JudgedEpisode], steps: int) -> bool:
    """Tell whether RLlib's env gives the same observations and rewards when it is played again."""

    def results(judged: Sequence[JudgedEpisode]) -> list[object]:
        return [(step.observations, step.rewards) for each in judged for step in each.steps]

    seeds = [each.seed for each in played]
    again = (judged_episodes(judge, seeds, steps, played) for _ in range(_THEIR_REPEATS))
    return all(is_same(results(each), results(played)) for each in again)
