"""The options that rollouts, attributions and sweeps share."""

from dataclasses import dataclass
from typing import Any, get_args

from visualizer.core import UserError, check_at_least, check_choice
from visualizer.loading.setup import Setup
from visualizer.shapley.stand_ins import Behaviour, StandIn
from visualizer.work.chunks import Mode

MAX_EPISODES, MAX_BATCH = 10**7, 4096


@dataclass(frozen=True)
class Play:
    episodes: int | None = None
    seed: int = 0
    horizon: int | None = None
    deterministic: bool = False
    stand_in: Behaviour = "idle"
    idle_action: Any = None
    batch_size: int | None = None
    workers: int | None = None
    ray_address: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        check_at_least("--seed", self.seed, 0)
        check_at_least("--episodes", self.episodes, 1)
        check_at_least("--horizon", self.horizon, 1)
        check_at_least("--batch-size", self.batch_size, 1)
        check_at_least("--workers", self.workers, 0)
        check_choice("--missing-agents-behaviour", self.stand_in, get_args(Behaviour))
        limits = {
            "--episodes": (self.episodes, MAX_EPISODES),
            "--batch-size": (self.batch_size, MAX_BATCH),
            "--horizon": (self.horizon, 2**31),
            "--seed": (self.seed, 2**62),
        }
        for option, (value, most) in limits.items():
            if value and value > most:
                raise UserError(f"{option} is {value:,}. The limit is {most:,}.")

    def mode(self, setup: Setup) -> Mode:
        # {"explore": false} is how RLlib's own commands asked for greedy play.
        greedy = self.deterministic or setup.source.config.get("explore") is False
        return Mode(greedy, self.horizon or setup.horizon, StandIn(self.stand_in, self.idle_action))
