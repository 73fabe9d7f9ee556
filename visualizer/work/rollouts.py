"""A rollout from start to end: plan its episodes, play them, and write what was asked for."""

import dataclasses
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from visualizer.core import Transition, UserError, check_at_least
from visualizer.loading.setup import Setup
from visualizer.outputs.tape import Needs
from visualizer.outputs.tracks import Played
from visualizer.work.chunks import Assignment, Chunk, Finished, Watcher, chunk_size, split
from visualizer.work.description import describe, label
from visualizer.work.executors import Executor, Local, Task, open_executor
from visualizer.work.options import Play
from visualizer.work.progress import Advance, progress_bar
from visualizer.work.roster import absentees
from visualizer.work.session import Destination, Session, open_session
from visualizer.work.writer import Outputs, Writer


@dataclass(frozen=True)
class Rollout:
    setup: Setup
    play: Play
    outputs: Outputs
    steps: int | None = None
    without: Sequence[str] = ()
    agents_active: int | None = None

    def __post_init__(self) -> None:
        check_at_least("--steps", self.steps, 1)
        if self.outputs.render and (self.play.workers or self.play.ray_address):
            raise UserError(
                "--render shows play in this process. Drop it, or drop --workers and --ray-address."
            )

    @cached_property
    def absent(self) -> tuple[str, ...]:
        return absentees(
            self.setup, self.play.mode(self.setup), self.play.seed, self.without, self.agents_active
        )

    @property
    def episodes(self) -> int:
        """At most; `steps` may end the rollout sooner."""
        return self.play.episodes or self.steps or 1

    @property
    def label(self) -> str:
        return label(self.setup) + (f" · without {', '.join(self.absent)}" if self.absent else "")

    @property
    def chunk_size(self) -> int:
        return chunk_size(
            self.setup, self.episodes, 1 if self.outputs.render else self.play.batch_size
        )

    def assign(self, episode: int) -> Assignment:
        return Assignment(
            episode, self.play.seed + episode, self.absent, self.outputs.needs(episode)
        )

    def run(self, destination: Destination) -> Path:
        with ExitStack() as stack:
            description, watch = self._description(), self._window(stack)
            executor = stack.enter_context(open_executor(self.play.workers, self.play.ray_address))
            session = stack.enter_context(open_session(destination, description))
            if session.is_complete:
                return session.folder
            writer = Writer(self.outputs, session, self.label, self.play.seed)
            total, unit = (self.steps, "steps") if self.steps else (self.episodes, "episodes")
            with closing(writer), progress_bar(total, unit, shown=self.play.progress) as advance:
                batches = self._within_steps if self.steps else self._all_episodes
                with closing(batches(executor, session, advance, watch)) as played:
                    for finished in played:
                        writer.add(finished)
            writer.finish()
        if writer.no_picture:
            raise UserError(f"{writer.no_picture} The tables are in {session.folder}.")
        return session.folder

    def record_again(self, episode: int, steps: int, folder: Path) -> Played:
        """It plays among the same neighbours as before, so that sums are rounded the same."""
        size = 1 if self.steps else self.chunk_size
        first = episode - episode % size
        lanes = [
            self.assign(each)._replace(needs=Needs(recording=True) if each == episode else None)
            for each in range(first, min(first + size, self.episodes))
        ]
        chunk = Chunk(0, lanes, replace(self.play.mode(self.setup), horizon=steps))
        (done,) = Local().run(Task(self.setup, [chunk], folder, lambda _: None))
        return done.episodes[episode - first].played(self.label)

    def _description(self) -> dict[str, object]:
        outputs, play = self.outputs, self.play
        switches = {
            name: getattr(outputs, name)
            for name in ("video", "video_every", "rewards", "actions", "record", "html")
        }
        description = describe(
            "rollout",
            self.setup,
            play.mode(self.setup),
            seed=play.seed,
            episodes=play.episodes,
            steps=self.steps,
            absent=self.absent,
            batch_size=self.chunk_size,
            outputs=switches,
            video_style=dataclasses.asdict(outputs.style),
        )
        source = self.setup.source
        changes = {
            "stand-ins": self.absent,
            "a step limit": play.horizon or self.steps,
            "greedy play": play.deterministic,
            "a changed env": source.env_config or source.view_radius,
        }
        return description | {
            "differs_from_training": [what for what, given in changes.items() if given],
            "seeds": [],
        }

    def _window(self, stack: ExitStack) -> Watcher | None:
        if not self.outputs.render:
            return None
        from visualizer.outputs.window import Window

        window = stack.enter_context(closing(Window(self.outputs.style)))

        def watch(transition: Transition, result: Callable[[int], Finished]) -> None:
            window.show(transition.frame(0), *result(0)[:2])

        return watch

    def _all_episodes(
        self, executor: Executor, session: Session, advance: Advance, watch: Watcher | None
    ) -> Generator[list[Finished], None, None]:
        done, size = session.journal.get("episodes", 0), self.chunk_size
        advance(done)
        chunks = split(self.episodes, size, self.assign, self.play.mode(self.setup))
        todo = (chunk for chunk in chunks if chunk.lanes[-1].episode >= done)
        task = Task(self.setup, todo, session.scratch, advance, watch=watch)
        for _, finished in executor.run(task):
            yield [each for each in finished if each.totals.episode >= done]

    def _within_steps(
        self, executor: Executor, session: Session, advance: Advance, watch: Watcher | None
    ) -> Generator[list[Finished], None, None]:
        """Episodes in order until the steps are spent. Their mean length sizes the next chunk."""
        mode, budget = self.play.mode(self.setup), self.steps or 0
        done = session.journal.get("episodes", 0)
        spent = session.journal.get("steps", 0)
        must_cut = False
        while spent < budget and done < self.episodes:
            fitting = 1 if must_cut or not spent else (budget - spent) * done // spent
            count = max(min(fitting, self.chunk_size, self.episodes - done), 1)
            lanes = [self.assign(episode) for episode in range(done, done + count)]
            horizon = min(mode.horizon or self.setup.environment.length or budget, budget - spent)
            chunk = Chunk(done, lanes, replace(mode, horizon=horizon))
            task = Task(self.setup, [chunk], session.scratch, lambda _: None, watch=watch)
            for _, finished in executor.run(task):
                kept = []
                for each in finished:
                    if must_cut := spent + each.totals.steps > budget:
                        break
                    kept.append(each)
                    done, spent = done + 1, spent + max(each.totals.steps, 1)
                    advance(each.totals.steps)
                yield kept
