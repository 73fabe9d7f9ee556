"""The options of `rllib rollout` and of the Harvest and Cleanup scripts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visualizer.analyses.rollout import RolloutOptions
from visualizer.errors import UserError
from visualizer.options.declaration import Options, option
from visualizer.stats import Index


@dataclass(frozen=True, kw_only=True)
class OlderOptions(Options, group="For older scripts"):
    """Options that only the command line takes."""

    no_render: bool = option(False, "Open no window, as is the default.")
    video_dir: Path | None = option(None, "Write videos here. Implies --save-video.")
    video_filename: str | None = option(None, "Name videos after this. Implies --save-video.")
    exp_name: str | None = option(
        None, "Write to SAVE_DIR/NAME/, and the headerless table to SAVE_DIR/NAME.csv."
    )
    shapley_m: int | None = option(
        None, "Sample this many pairs of coalitions for each agent.", least=1
    )
    index: Index = option("shapley", "What the pairs of --shapley-M estimate.")
    out: Path | None = option(None, "Write the pickle of `rllib rollout`.")
    save_info: bool = option(False, "Add infos to --out.")
    use_shelve: bool = option(False, "Write --out as a shelf.")
    track_progress: bool = option(False, "Keep a progress note beside --out.")

    def check(self, rollout: RolloutOptions) -> None:
        """Refuse options that do not go together."""
        if not self.out and (self.save_info or self.use_shelve or self.track_progress):
            raise UserError(
                "--save-info, --use-shelve and --track-progress need --out FILE. Add that flag."
            )
        if self.out and rollout.resume:
            raise UserError("--out cannot be resumed. Start again, with --overwrite.")
        if self.shapley_m and (rollout.social_metrics or self.out):
            raise UserError(
                "--shapley-M plays coalitions, not a rollout. Run --social-metrics or --out "
                "separately."
            )


def without_zero_limits(given: Mapping[str, Any]) -> dict[str, Any]:
    """Drop `--steps 0` or `--episodes 0`, which in `rllib rollout` meant that there is no limit."""
    pairs = (("steps", "episodes"), ("episodes", "steps"))
    unlimited = [name for name, other in pairs if given.get(name) == 0 and given.get(other)]
    return {name: value for name, value in given.items() if name not in unlimited}
