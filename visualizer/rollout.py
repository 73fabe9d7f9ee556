"""The one rollout loop."""

from collections.abc import Iterator, Sequence

from visualizer.core import BatchEnv, Mask, Policy, Transition
from visualizer.errors import Flag, UserError

MAX_STEPS = 100_000


def run_episodes(
    env: BatchEnv,
    policy: Policy,
    seeds: Sequence[int],
    horizon: int | None = None,
    explain: Mask | None = None,
) -> Iterator[Transition]:
    """Play one episode for each seed. The first transition is the reset, with no decisions."""
    step = env.reset(seeds)
    state = policy.initial_state(seeds, explain)
    looks = env.frame, env.positions, env.extent, env.roster
    yield Transition(step, {}, step, *looks)
    while not step.is_over:
        if horizon is None and step.time == MAX_STEPS:
            raise UserError(
                f"The episode with seed {seeds[int(step.done.argmin())]} has not ended after "
                f"{MAX_STEPS:,} steps. Pass {Flag('horizon')} to say how long it may run."
            )
        decisions = policy.act(step, state)
        after = env.step({agent: decision.action for agent, decision in decisions.items()})
        if after.time == horizon:
            after.at_horizon, after.done = ~after.done, after.done | True
        yield Transition(step, decisions, after, *looks)
        step = after
