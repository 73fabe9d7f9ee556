"""Turn the dicts that the copies of an env return into columns over the lanes, and back.

The values of all agents are listed together, with a cell for each agent and lane. So each call of
NumPy serves a whole step, and an agent's column is a part of what it gives.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from visualizer.adapters.env_apis import ByAgent, EnvStep
from visualizer.core import COMMON, AgentId, AgentStep, Array, Mask
from visualizer.errors import UserError
from visualizer.infos import NUMBERS, PLAIN, InfoKeeper
from visualizer.spaces.batches import copied, objects
from visualizer.spaces.packing import packed

ENDED = EnvStep({}, {}, {}, {}, over=True)  # This stands for the step of a lane that has ended.
_DICTS = (dict, Mapping)  # This is checked for every info, so the slow abstract class comes last.


def gathered(
    env_steps: Sequence[EnvStep], done: Mask, keeper: InfoKeeper
) -> dict[AgentId, AgentStep]:
    """Return the step of each agent that is observed, paid or flagged in any lane."""
    observations, rewards, left, infos, _ = zip(*env_steps, strict=True)
    agents: dict[AgentId, Any] = {}
    for each in env_steps:
        agents |= {**each.observations, **each.rewards, **each.left}
    if not agents:
        return {}
    lanes = len(done)
    seen = _observed([each.get(agent) for agent in agents for each in observations], lanes)
    paid = _paid([each.get(agent) for agent in agents for each in rewards], agents)
    given = [each.get(agent) for agent in agents for each in infos]
    is_anyone_leaving = any(left) and any(any(each.values()) for each in left)
    if sum(map(len, observations)) == len(given) and not is_anyone_leaving:
        everywhere = _everywhere(lanes)  # This is the commonest case, and the masks are shared.
        masks: Sequence[Any] = [(everywhere, ~done, everywhere, done)] * len(agents)
    else:
        is_mentioned, masks = _masks(agents, env_steps, done)
        given = [info if counts else None for info, counts in zip(given, is_mentioned, strict=True)]
    raw = [dict(each) if isinstance(each, _DICTS) else {} for each in given]
    kept, steps = keeper.kept(raw), {}
    for place, agent in enumerate(agents):
        observed, acts, present, has_left = masks[place]
        own = slice(place * lanes, (place + 1) * lanes)
        steps[agent] = AgentStep(
            seen[place], observed, acts, present, paid[own], has_left, raw[own], kept[own]
        )
    return steps


def of_no_agent(
    env_steps: Sequence[EnvStep], attributes: Mapping[int, ByAgent], keeper: InfoKeeper
) -> AgentStep | None:
    """Return a step with the infos of no agent, and the attributes that were read in each lane."""
    found = {
        lane: {f"{COMMON}.{key}": value for key, value in each.infos["__common__"].items()}
        for lane, each in enumerate(env_steps)
        if "__common__" in each.infos and isinstance(each.infos["__common__"], _DICTS)
    }
    if not (found or attributes):
        return None
    lanes, nowhere = range(len(env_steps)), np.zeros(len(env_steps), bool)
    present = np.array([lane in found or lane in attributes for lane in lanes])
    raw = [{**found.get(lane, {}), **attributes.get(lane, {})} for lane in lanes]
    nothing, no_reward = np.empty(len(lanes), object), np.zeros(len(lanes))
    return AgentStep(nothing, nowhere, nowhere, present, no_reward, nowhere, raw, keeper.kept(raw))


def actions_by_lane(actions: Mapping[AgentId, Array]) -> dict[AgentId, Any]:
    """Return copies of each agent's actions, which the env may change."""
    return {
        agent: list(map(copied, column)) if column.dtype.hasobject else column.copy()
        for agent, column in actions.items()
    }


def _observed(cells: Sequence[Any], lanes: int) -> Sequence[Array]:
    """Return each agent's column of copies, since an env may later change what it has returned."""
    starts = range(0, len(cells), lanes)
    if (whole := packed(cells)) is not None:
        return [whole[start : start + lanes] for start in starts]
    if len(cells) == lanes:
        return [objects(list(map(copied, cells)))]
    return [_observed(cells[start : start + lanes], lanes)[0] for start in starts]


def _masks(
    agents: Collection[AgentId], env_steps: Sequence[EnvStep], done: Mask
) -> tuple[list[bool], list[Sequence[Mask]]]:
    """Return whether each cell is mentioned, and where each agent is observed, acts and so on."""
    cells = [
        (
            agent in observations,
            rewards.get(agent) is not None,
            bool(left.get(agent)),
            agent in observations or agent in rewards or agent in left,
        )
        for agent in agents
        for observations, rewards, left, _, _ in env_steps
    ]
    table = np.frombuffer(bytearray(chain.from_iterable(cells)), bool)
    observed, paid, leaves, mentioned = table.reshape(-1, 4).T.reshape(4, len(agents), -1)
    left = mentioned & (leaves | done)
    masks = zip(observed, observed & ~left, observed | paid, left, strict=True)
    return mentioned.ravel().tolist(), list(masks)


@cache
def _everywhere(lanes: int) -> Mask:
    """Return a mask of all lanes. It is shared, so it cannot be changed."""
    mask = np.ones(lanes, bool)
    mask.flags.writeable = False
    return mask


def _paid(rewards: Sequence[Any], agents: Collection[AgentId]) -> Array:
    """Return the reward of each cell as a number."""
    if not PLAIN.issuperset(map(type, rewards)):
        owners = [agent for agent in agents for _ in range(len(rewards) // len(agents))]
        pairs = zip(rewards, owners, strict=True)
        rewards = [0.0 if each is None else _number(each, agent) for each, agent in pairs]
    return np.array(rewards, float)


def _number(reward: Any, agent: AgentId) -> Any:
    if isinstance(reward, NUMBERS):
        return reward
    with suppress(TypeError, ValueError):
        values = np.asarray(reward)
        if values.size == 1 and values.dtype.kind not in "US":
            return float(values.item())
    raise UserError(
        f"The env paid agent {agent!r} the reward {reward!r:.80}, which is not one number. Make "
        "it pay a single number, for example with a wrapper that weighs the parts and puts them "
        "in the infos."
    )
