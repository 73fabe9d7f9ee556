"""The wrappers that the old API stack puts around an Atari game."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.unpickle import as_dict


@dataclass(frozen=True)
class AtariWrappers:
    """An `EnvHook` that shrinks and stacks the screens, and ends an episode with each life."""

    is_wanted: bool
    size: int
    stacks_frames: bool
    skips_frames: bool  # whether RLlib skips frames, because the game itself does not

    @classmethod
    def of(cls, config: Mapping[str, Any], checkpoint: Checkpoint) -> Self:
        """Read the settings of a run."""
        model, env_config = as_dict(config.get("model")), as_dict(config.get("env_config"))
        # Before Ray 2.3 the game's name said whether it skips frames.
        is_named = checkpoint.is_before(2, 3) and "NoFrameskip" in str(config.get("env"))
        return cls(
            config.get("preprocessor_pref", "deepmind") == "deepmind",
            int(model.get("dim") or 84),
            model.get("framestack", True) is True,
            is_named or env_config.get("frameskip") == 1,
        )

    def __call__(self, env: Any, context: Any) -> Any:
        """Return `env`, inside the wrappers if it is an Atari game."""
        if not (self.is_wanted and hasattr(getattr(env, "unwrapped", None), "ale")):
            return env
        from ray.rllib.env.wrappers.atari_wrappers import is_atari, wrap_deepmind  # slow to import

        if not is_atari(env):
            return env
        return wrap_deepmind(env, self.size, self.stacks_frames, self.skips_frames)
