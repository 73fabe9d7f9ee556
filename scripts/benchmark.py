"""Measure speed and scale, each row beside its baseline. docs/performance.md has the figures."""

import compileall
import logging
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import cv2
import cyclopts
import numpy as np
import onnxruntime
import torch
from benchmark_loops import rate_by_hand, with_function, with_module
from benchmark_timing import (
    COMMAND,
    best_matrix_rate,
    env_runner,
    our_rate,
    process,
    rates_in_turns,
    rllib_rate,
    seconds,
)
from playwright.sync_api import sync_playwright

import visualizer
from visualizer.portable.patching import environment_variables, replaced
from visualizer.rllib.checkpoints.locate import DEMO
from visualizer.rllib.ray_internals import runner_pipeline
from visualizer.system.files import TemporaryFolder

Row = tuple[str, str, str, str]  # work, ours, baseline, ratio
KEY_TO_FRAME = """() => new Promise((done) => {
  const start = performance.now();
  const shown = () => requestAnimationFrame(() => done(performance.now() - start));
  new MutationObserver((_, self) => self.disconnect() || shown())
    .observe(player, { attributes: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowUp", bubbles: true }));
})"""
FLOPS_PER_STEP = 1.636e6
SHARED = Path(__file__).parents[2] / "shared"
PAPER = SHARED / "harvest_paper/result"
CASE = SHARED / "checkpoints/ppo_lstm_prev_action_reward"
CASE_ARGUMENTS = [str(CASE / "result"), "--import", str(CASE / "case_env.py")]
RUNS_CODE = [str(CASE / "case_env.py"), str(Path(__file__).with_name("benchmark_runs.py"))]


@cache
def trained() -> TemporaryFolder:
    """Train the runs of benchmark_runs.py in another process, and return their folder."""
    folder = TemporaryFolder()
    script = "import sys, pathlib, benchmark_runs; benchmark_runs.train(pathlib.Path(sys.argv[1]))"
    command = [sys.executable, "-B", "-c", script, str(folder.path)]
    subprocess.run(command, cwd=Path(__file__).parent, check=True, capture_output=True)
    return folder


def paper() -> Iterator[Row]:
    """Time the published Harvest run against this machine's matrix-multiply rate."""
    peak = best_matrix_rate()
    baseline = f"{peak / 1e9:.0f} GFLOP/s, or {peak / FLOPS_PER_STEP:,.0f} steps/s"
    rate = our_rate(run := visualizer.load(PAPER), 512)
    yield (
        "512 published Harvest episodes",
        f"{rate:,.0f} steps/s",
        baseline,
        f"{rate * FLOPS_PER_STEP / peak:.0%}",
    )
    took, at_that_rate = seconds(lambda: run.shapley(100)), 32 * 100 * 1000 / rate
    work, ratio = "its exact Shapley values, 100 episodes", f"{took / at_that_rate:.2f} x"
    yield work, f"{took:.0f} s", f"3,200,000 steps at that rate: {at_that_rate:.0f} s", ratio


def crossplay() -> Iterator[Row]:
    """Time cross-play of two published checkpoints against a plain rollout of as many episodes."""
    runs = [visualizer.load(PAPER, number) for number in (1000, 8000)]
    plain, results = our_rate(runs[1], 1200, 1), []
    rate = 1200 * 1000 / seconds(lambda: results.append(visualizer.crossplay(runs, 100)))
    assert results[0].table["episodes"].sum() == 1200
    work = "cross-play of its checkpoints 1000 and 8000"
    yield work, f"{rate:,.0f} steps/s", f"{plain:,.0f} steps/s", f"{rate / plain:.0%}"


def evaluation() -> Iterator[Row]:
    """Time `evaluate` against a plain rollout of as many episodes."""
    case = SHARED / "projects/supply_chain"
    for work, runs, episodes in (
        ("two published checkpoints", [visualizer.load(PAPER, k) for k in (1000, 8000)], 256),
        (
            "six trials of a supply chain",
            [
                visualizer.load(each, imports=case / "train.py")
                for each in sorted(case.glob("exp/*"))
            ],
            200,
        ),
    ):
        plain = our_rate(runs[-1], episodes * len(runs), 2)
        steps = episodes * len(runs) * runs[-1].rollout(frames=False).episodes[0].steps
        rate = steps / seconds(partial(visualizer.evaluate, runs, episodes), 2)
        yield (
            f"evaluate of {work}",
            f"{rate:,.0f} steps/s",
            f"{plain:,.0f} steps/s",
            f"{rate / plain:.0%}",
        )


def finding() -> Iterator[Row]:
    """Time `find` against a plain rollout, and measure its memory at ten times the episodes."""
    case = SHARED / "projects/warehouse"
    run = [str(case / "runs/ppo/seed_1"), "--import", str(case / "train.py"), "--no-self-check"]
    run += ["--cores", "1", "--episodes"]
    for question in (["--where", "not is_success"], ["--when", "deadlock > 0"]):
        turns = [
            (
                process([*COMMAND, "find", *run, "1000", *question]),
                process([*COMMAND, *run, "1000"]),
            )
            for _ in range(3)
        ]
        (took, small), (plain, _) = sorted(turns, key=lambda pair: pair[0][0] / pair[1][0])[1]
        work = f"find {question[0]} over 1,000 episodes"
        yield work, f"{took:.1f} s", f"a rollout: {plain:.1f} s", f"{took / plain:.2f}"
        _, large = process([*COMMAND, "find", *run, "10000", *question])
        growth = f"{large / small - 1:+.0%}"
        yield "its memory over 10,000", f"{large:.0f} MB", f"{small:.0f} MB", growth


def checking() -> Iterator[Row]:
    """Time `check` of the warehouse, with all its defaults, against importing torch."""
    case = SHARED / "projects/warehouse"
    start = min(process([sys.executable, "-c", "import torch"])[0] for _ in range(3))
    took, _ = process(
        [*COMMAND, "check", str(case / "runs/ppo"), "--import", str(case / "train.py")]
    )
    yield (
        "check of the warehouse",
        f"{took:.0f} s",
        f"import torch: {start:.2f} s",
        f"{took / start:.0f}",
    )


def by_hand() -> Iterator[Row]:
    """Time the warehouse on one core against a hand-written loop. The two take turns."""
    case = SHARED / "projects/warehouse"
    trial, function = case / "runs/ppo/seed_1", f"{case / 'baseline.py'}:greedy"
    torch.set_num_threads(1)
    for who, rules in (("the trained policy", None), ("the function", {"*": function})):
        run = visualizer.load(trial, imports=case / "train.py", policy_map=rules)
        run.rollout(horizon=2)
        decide = with_function() if rules else with_module(trial / "checkpoint_000001")
        for how, episodes, size in (("256 episodes", 256, None), ("one episode at a time", 100, 1)):
            pairs = [
                (
                    our_rate(run, episodes, 1, cores=1, batch_size=size),
                    rate_by_hand(trial, decide, 100),
                )
                for _ in range(5)
            ]
            ours, theirs = sorted(pairs, key=lambda rates: rates[0] / rates[1])[2]
            rates = f"{ours:,.0f} steps/s", f"{theirs:,.0f} steps/s"
            yield f"{who}, {how}", *rates, f"{ours / theirs:.2f}"


def python_envs() -> Iterator[Row]:
    """Time commands in Python envs against those envs stepped bare on every core."""
    for work, result, code in (
        ("mpe2's simple_tag, MLP policies", trained().path / "tag", RUNS_CODE[1]),
        ("a small Python env, LSTM policies", CASE / "result", RUNS_CODE[0]),
    ):
        info = visualizer.load(result, imports=code).rollout(horizon=1, frames=False).info
        runs = [
            rates_in_turns(result, code, 4096, info["env"], info["env_config"]) for _ in range(3)
        ]
        ours, bare = sorted(runs, key=lambda rates: rates[0] / rates[1])[1]
        baseline = f"{bare:,.0f} steps/s"
        yield f"4,096 episodes of {work}", f"{ours:,.0f} steps/s", baseline, f"{ours / bare:.0%}"


def against_rllib() -> Iterator[Row]:
    """Time rollouts against RLlib's own EnvRunner."""

    def row(work: str, ours: float, theirs: tuple[float, int]) -> Row:
        baseline = f"{theirs[0]:,.0f} steps/s at {theirs[1]} envs"
        return work, f"{ours:,.0f} steps/s", baseline, f"{ours / theirs[0]:.1f} x"

    yield row("512 demo episodes", our_rate(visualizer.load("demo"), 512), rllib_rate(DEMO))
    for work, result in (
        ("a Python env, stock connectors", CASE / "result"),
        ("a Python env, a custom connector", trained().path / "connector"),
    ):
        run = visualizer.load(result, imports=RUNS_CODE)
        yield row(f"4,096 episodes of {work}", our_rate(run, 4096, 1), rllib_rate(result))


def video() -> Iterator[Row]:
    """Time the video encoder against OpenCV's."""
    episode = visualizer.load(PAPER).rollout(horizon=999).episodes[0]
    frames = episode.frames

    def opencv(path: Path) -> None:
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (760, 320))
        for frame in frames:
            writer.write(cv2.resize(frame[..., ::-1], (760, 320), interpolation=cv2.INTER_NEAREST))
        writer.release()

    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "ours.mp4"), Path(folder, "theirs.mp4")
        times = (
            seconds(lambda: episode.save(paths[0], style="fast"), 5),
            seconds(lambda: opencv(paths[1]), 5),
        )
        sizes = [path.stat().st_size / 1e6 for path in paths]
        # A result that is still at hand would play its episode again, with pictures.
        stored = Path(folder, "blind")
        visualizer.load(PAPER).rollout(horizon=999, frames=False, record=True, save_dir=stored)
        blind = cast(visualizer.RolloutResult, visualizer.open(stored)).episodes[0]
        dashboard, board = (seconds(partial(each.save, paths[0]), 3) for each in (blind, episode))
    yield (
        "A dashboard of 1,000 frames",
        f"{dashboard:.2f} s",
        f"the Harvest video with its panel: {board:.2f} s",
        f"{dashboard / board:.1f}",
    )
    ours, theirs = (f"{took:.2f} s, {size:.2f} MB" for took, size in zip(times, sizes, strict=True))
    yield (
        "1,000 frames at 760 x 320",
        ours,
        theirs,
        f"{times[0] / times[1]:.2f} of the time, {sizes[0] / sizes[1]:.2f} of the size",
    )


def explaining() -> Iterator[Row]:
    """Time the saliency of one agent against a video, and a key of a `human` against its frame."""
    run = visualizer.load("demo")
    run.explain(1, horizon=2, save_video=True)
    filmed = seconds(lambda: run.rollout(save_video=True))
    explained = seconds(lambda: run.explain(1, agent="agent-0", save_video=True))
    baseline = f"that episode with its video: {filmed:.1f} s"
    yield (
        "saliency of one agent, 1,000 steps",
        f"{explained:.1f} s",
        baseline,
        f"{explained / filmed:.1f}",
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "demo", "--policy-map", "agent-0=human", "--save-dir", folder]
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as game,
            sync_playwright() as tools,
        ):
            assert game.stdout
            page = tools.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(game.stdout.readline().split()[-1])
            page.wait_for_selector("[data-phase=turn]")
            delays = sorted(page.evaluate(KEY_TO_FRAME) for _ in range(200))
            page.click("#finish")
            game.communicate()
    yield "a key of a human to its frame", f"{delays[100]:.0f} ms, at most {delays[-1]:.0f}", "", ""


def exported() -> Iterator[Row]:
    """Time one decision of an exported graph against RLlib's connectors and module."""
    result = visualizer.load(CASE / "result", imports=RUNS_CODE).export()
    file, options = result.agents["agent-0"], onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph, ports = onnxruntime.InferenceSession(file, options), result.info["files"][file.name]
    inputs = {k: np.ones([1, *v["shape"][1:]], v["dtype"]) for k, v in ports["inputs"].items()}
    ours = seconds(lambda: [graph.run(None, inputs) for _ in range(1000)], 3) / 1000
    runner, spent = env_runner(CASE / "result", 1), []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start, given = time.perf_counter(), function(*arguments, **keywords)
            spent.append(time.perf_counter() - start)
            return given

        return call

    pipeline: Any = type(runner_pipeline(runner, "env_to_module")).__base__  # of both directions
    with (
        replaced(pipeline, __call__=timed(pipeline.__call__)),
        replaced(runner.module, forward_inference=timed(runner.module.forward_inference)),
    ):
        episodes = runner.sample(num_timesteps=1000, explore=False)
    theirs = sum(spent) / sum(each.agent_steps() for each in episodes)
    texts = (f"{each * 1e6:,.0f} microseconds" for each in (ours, theirs))
    yield (
        "one decision of an exported LSTM policy",
        next(texts),
        next(texts),
        f"{ours / theirs:.2f}",
    )


def start_up() -> Iterator[Row]:
    """Time the quick commands, and one episode with its video, against `import torch`."""
    torch_alone = min(process([sys.executable, "-c", "import torch"])[0] for _ in range(3))
    for arguments in (["--help"], ["inspect", "demo"], [str(PAPER), "--save-video"]):
        took = min(process([*COMMAND, *arguments])[0] for _ in range(3))
        yield (
            f"`{' '.join(arguments).replace(str(PAPER), 'HARVEST')}`",
            f"{took:.2f} s",
            f"{torch_alone:.2f} s",
            f"{took / torch_alone:.2f}",
        )


def own_sampler() -> Iterator[Row]:
    """Measure what further episodes cost with --python, and what the self-check costs."""
    hosted = [*COMMAND, *CASE_ARGUMENTS, "--python", sys.executable, "--horizon", "5", "--episodes"]
    one, many = (process([*hosted, count])[0] for count in ("1", "101"))
    work = "101 episodes of 5 steps with `--python`"
    yield work, f"{many:.1f} s", f"one episode: {one:.1f} s", f"{many / one:.1f}"
    case = SHARED / "checkpoints/ppo_custom_module_mask"
    custom = [*COMMAND, str(case / "result"), "--import", str(case / "case_env.py")]
    with tempfile.TemporaryDirectory() as cache, environment_variables(XDG_CACHE_HOME=cache):
        unchecked = min(process([*custom, "--no-self-check"])[0] for _ in range(2))
        for when in ("first", "second"):
            took, baseline = process(custom)[0], f"`--no-self-check`: {unchecked:.1f} s"
            yield (
                f"A customised run, the {when} time",
                f"{took:.1f} s",
                baseline,
                f"{took / unchecked:.1f}",
            )


def scale() -> Iterator[Row]:
    """Measure time and memory at ten times the work."""
    everything = ["--save-video", "--social-metrics", "--log-actions", "--record", "--horizon"]
    ours = [*COMMAND, str(PAPER)]
    forced = (
        "import visualizer.rllib.new_stack.pipelines as p, visualizer.cli as c;"
        "p.Pipelines.can_be_batched = False; c.main()"
    )
    general = [sys.executable, "-c", forced, *CASE_ARGUMENTS, "--env-config", '{"horizon": 99999}']
    with tempfile.NamedTemporaryFile("w") as field:
        field.write("\n".join(["@" * 42, *["@" + "PAAA" * 10 + "@"] * 20, "@" * 42]))
        field.flush()
        crowd = [*COMMAND, "--random", "--env", "harvest", "--episodes", "256", "--env-config"]
        settings = f'{{"map_file": "{field.name}", "num_agents": %d}}'
        twenty = ["--random", "--env", "harvest", "--env-config", settings % 20, "--episodes", "2"]
        works = {
            "steps, with every output": ([*ours, *everything], 1000, "%d"),
            "steps, with every output, general path": ([*general, *everything], 1000, "%d"),
            "episodes": ([*ours, "--episodes"], 512, "%d"),
            "agents": (crowd, 10, settings),
            "coalitions of 20 agents": ([*COMMAND, "shapley", *twenty, "--budget"], 200, "%d"),
        }
        for work, (command, count, form) in works.items():
            small, large = (process([*command, form % each]) for each in (count, 10 * count))
            texts = (f"{took:.1f} s, {peak:.0f} MB" for took, peak in (large, small))
            ratio = f"{large[0] / small[0]:.1f} x the time, {large[1] / small[1] - 1:+.0%} memory"
            yield f"{10 * count:,} against {count:,} {work}", next(texts), next(texts), ratio


def benchmark(*names: str) -> None:
    """Run the groups of these names, or all."""
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="gymnasium")
    # An installed package has its bytecode, so the commands that are timed must have it too.
    compileall.compile_dir(Path(visualizer.__file__).parent, quiet=1)
    sys.dont_write_bytecode = True
    functions = (
        by_hand,  # It is first, since its loop runs a seventh slower after the other groups.
        paper,
        crossplay,
        evaluation,
        finding,
        checking,
        python_envs,
        against_rllib,
        video,
        explaining,
        exported,
        start_up,
        own_sampler,
        scale,
    )
    groups = {group.__name__: group for group in functions}
    print("| work | ours | baseline | ratio |\n| --- | --- | --- | --- |")
    for name in names or groups:
        for row in groups[name]():
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    cyclopts.run(benchmark)
