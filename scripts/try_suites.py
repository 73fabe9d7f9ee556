"""Try a video, the player, maps and Shapley values on envs of well-known suites.

This is not part of the tests, because the suites are large. Install them first, and give the two
that draw with OpenGL a screen:

    pip install lbforaging rware minigrid highway-env magent2 open-spiel ale-py supersuit
    xvfb-run python scripts/try_suites.py FOLDER
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import visualizer

STEPS = 30


def battle(_: object) -> Any:
    """Make MAgent2's battle, on a small map."""
    from magent2.environments import battle_v4

    return battle_v4.parallel_env(map_size=16)


def connect_four(_: object) -> Any:
    """Make OpenSpiel's Connect Four, in RLlib's wrapper."""
    import pyspiel
    from ray.rllib.env.wrappers.open_spiel import OpenSpielEnv

    return OpenSpielEnv(pyspiel.load_game("connect_four"))


def wrapped_tag(_: object) -> Any:
    """Make mpe2's simple_tag, inside two wrappers of SuperSuit."""
    import supersuit
    from mpe2 import simple_tag_v4

    return supersuit.frame_stack_v1(supersuit.pad_observations_v0(simple_tag_v4.parallel_env()), 2)


ENVS: dict[str, Any] = {
    "lbforaging": "lbforaging:Foraging-8x8-2p-2f-v3",
    "rware": "rware:rware-tiny-2ag-v2",
    "minigrid": "minigrid:MiniGrid-DoorKey-6x6-v0",
    "highway-env": "highway_env:highway-fast-v0",
    "magent2": battle,
    "open-spiel": connect_four,
    "ale-py": "ale_py:ALE/Breakout-v5",
    "SuperSuit": wrapped_tag,
}
TRIALS: dict[str, Callable[[visualizer.Run, dict[str, Any]], object]] = {
    "video": lambda run, common: run.rollout(save_video=True, **common),
    "player": lambda run, common: run.rollout(html=True, **common),
    "maps": lambda run, common: run.rollout(3, maps=True, **common),
    "shapley": lambda run, common: run.shapley(2, players=run.agents[:2], **common),
}


def main(folder: Path, names: list[str]) -> None:
    """Print what each trial gives, with its warnings, and leave its files in `folder`."""
    for name in names or ENVS:
        run = visualizer.load(env=ENVS[name])
        for what, trial in TRIALS.items():
            common = {"horizon": STEPS, "save_dir": folder / name / what, "overwrite": True}
            with warnings.catch_warnings(record=True) as caught:
                try:
                    trial(run, common)
                    outcome = "works"
                except visualizer.UserError as error:
                    outcome = f"refused: {error}"
            print(f"{name}, {what}: {outcome}", *(each.message for each in caught), sep="\n    ")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
