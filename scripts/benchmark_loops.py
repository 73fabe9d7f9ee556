"""The loops that a user of the warehouse would write by hand, as baselines."""

import importlib
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

Decide = Callable[[Mapping[str, Any]], dict[str, Any]]


def with_function() -> Decide:
    """Return what calls the rule `greedy` for each agent."""
    greedy, rng = importlib.import_module("baseline").greedy, np.random.default_rng(0)
    return lambda observations: {agent: greedy(each, rng) for agent, each in observations.items()}


def with_module(checkpoint: Path) -> Decide:
    """Return what calls the restored RLModule once for all agents, and samples."""
    from ray.rllib.core.rl_module import RLModule

    module = RLModule.from_checkpoint(checkpoint / "learner_group/learner/rl_module/shared")

    @torch.no_grad()
    def decide(observations: Mapping[str, Any]) -> dict[str, Any]:
        rows = list(observations.values())
        batch = {key: torch.from_numpy(np.stack([each[key] for each in rows])) for key in rows[0]}
        logits = module.forward_exploration({"obs": batch})["action_dist_inputs"]
        actions = torch.multinomial(logits.softmax(-1), 1)[:, 0].tolist()
        return dict(zip(observations, actions, strict=True))

    return decide


def rate_by_hand(trial: Path, decide: Decide, episodes: int) -> float:
    """Env steps a second of a loop over one env, which adds up the returns."""
    config = json.loads((trial / "params.json").read_text())["env_config"]
    env, returns, steps = importlib.import_module("warehouse").Warehouse(config), [], 0
    start = time.perf_counter()
    for seed in range(episodes):
        observations, _ = env.reset(seed=seed)
        total, is_over = 0.0, False
        while not is_over:
            observations, rewards, ended, cut, _ = env.step(decide(observations))
            total, is_over = total + sum(rewards.values()), ended["__all__"] or cut["__all__"]
            steps += 1
        returns.append(total)
    return steps / (time.perf_counter() - start)
