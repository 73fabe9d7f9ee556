"""The options of the older tools."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from visualizer.cli.options import OLDER

if TYPE_CHECKING:
    from visualizer.work.rollouts import Rollout
    from visualizer.work.session import Destination


@Parameter(name="*", group=OLDER)
@dataclass(kw_only=True)
class OlderOptions:
    no_render: bool = False
    """Open no window, as is the default."""
    video_dir: Path | None = None
    """Write videos here. Implies --save-video."""
    video_filename: str | None = None
    """Name videos after this. Implies --save-video."""
    exp_name: str | None = None
    """Write to SAVE_DIR/NAME/, and the headerless table to SAVE_DIR/NAME.csv."""
    shapley_m: Annotated[int | None, Parameter(name="--shapley-M")] = None
    """Sample this many pairs of coalitions for each agent."""
    index: Literal["shapley", "banzhaf"] = "shapley"
    """What the pairs of --shapley-M estimate."""
    out: Path | None = None
    """Write the pickle of `rllib rollout`."""
    save_info: bool = False
    """Add infos to --out."""
    use_shelve: bool = False
    """Write --out as a shelf."""
    track_progress: bool = False
    """Keep a progress note beside --out."""

    def check(self, *, social_metrics: bool, resume: bool) -> None:
        from visualizer.core import UserError, check_at_least

        check_at_least("--shapley-M", self.shapley_m, 1)
        if not self.out and (self.save_info or self.use_shelve or self.track_progress):
            raise UserError(
                "--save-info, --use-shelve and --track-progress need --out FILE. Add it."
            )
        if self.out and resume:
            raise UserError("--out cannot be resumed. Start again, with --overwrite.")
        if self.shapley_m and (social_metrics or self.out):
            raise UserError(
                "--shapley-M plays coalitions, not a rollout. Run --social-metrics or --out "
                "separately."
            )

    def place(
        self, destination: "Destination", *, has_table: bool
    ) -> tuple["Destination", Path | None]:
        """Where our files go, and the headerless table if there is one."""
        from visualizer.legacy import reserve
        from visualizer.outputs.folder import DEFAULT_PARENT

        if self.exp_name is None:
            return destination, None
        parent = destination.folder or DEFAULT_PARENT
        may_replace = destination.overwrite or destination.resume
        table = None
        if has_table:
            table = reserve(parent / f"{self.exp_name}.csv", overwrite=may_replace)
        return replace(destination, folder=parent / self.exp_name), table

    def play(self, rollout: "Rollout", destination: "Destination") -> Path:
        """Run `rollout`, adding the older files that were asked for."""
        from visualizer import legacy
        from visualizer.outputs.folder import new_default_folder

        outputs, may_replace = rollout.outputs, destination.overwrite or destination.resume
        destination, table = self.place(destination, has_table=outputs.rewards)
        if self.video_dir or self.video_filename:
            if not (self.video_dir or destination.folder):
                destination = replace(destination, folder=new_default_folder())
            folder = (self.video_dir or destination.folder or Path()).expanduser()
            namer = legacy.video_namer(
                folder, self.video_filename, several=rollout.episodes > 1, overwrite=may_replace
            )
            outputs = replace(outputs, video=True, video_path=namer)
        with ExitStack() as stack:
            if self.out:
                file = legacy.rollout_file(
                    self.out.expanduser(),
                    use_shelve=self.use_shelve,
                    save_info=self.save_info,
                    track_progress=self.track_progress,
                    single_agent=rollout.setup.environment.is_single_agent,
                    overwrite=may_replace,
                )
                outputs = replace(outputs, raw_sink=stack.enter_context(file))
            if table:
                write = partial(legacy.write_headerless_rewards, table=table)
                outputs = replace(outputs, after_tables=write)
            return replace(rollout, outputs=outputs).run(destination)
