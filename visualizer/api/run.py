"""A loaded run, and what can be done with it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, chdir
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from visualizer.analyses.command import command_named
from visualizer.analyses.explain import COMMAND as EXPLAIN
from visualizer.analyses.explain import ExplainOptions
from visualizer.analyses.explain.result import ExplainResult
from visualizer.analyses.export import ExportOptions, ExportResult
from visualizer.analyses.find import COMMAND as FIND
from visualizer.analyses.find import FindOptions
from visualizer.analyses.find.result import FindResult
from visualizer.analyses.rollout import RolloutOptions
from visualizer.analyses.rollout.analysis import RolloutAnalysis
from visualizer.analyses.rollout.by_hand.analysis import rollout_analysis
from visualizer.analyses.rollout.episode import Episode
from visualizer.analyses.rollout.result import RolloutResult
from visualizer.analyses.running import perform, run_analysis
from visualizer.analyses.shapley import ShapleyOptions
from visualizer.analyses.shapley.result import ShapleyResult
from visualizer.analyses.sweep import SweepOptions
from visualizer.analyses.sweep.result import SweepResult
from visualizer.analyses.verify import Verification, VerifyOptions
from visualizer.api import keyword_types as types
from visualizer.api.actor import Actor
from visualizer.api.keywords import takes
from visualizer.core import AgentId, Space
from visualizer.errors import UserError
from visualizer.loading.entrants import EntrantFinder
from visualizer.loading.load import load_run, plays_by_itself, ready_for, without_self_check
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import as_reference
from visualizer.loading.self_check import ANY_USE
from visualizer.loading.trials import for_sweep
from visualizer.options.loading import LoadOptions, Purpose
from visualizer.options.playing import PlayOptions
from visualizer.options.references import BUNDLED_RUNS, set_secrets_aside
from visualizer.portable.guard.places import Rules
from visualizer.portable.state.fresh import remember
from visualizer.rllib.checkpoints.remote import is_uri
from visualizer.system.files import TemporaryFolder
from visualizer.user_code.guarded_call import guarded, rules_for

Given = TypeVar("Given", bound=PlayOptions)
Result = TypeVar("Result")


@takes(LoadOptions)
def load(
    result: Any = None, checkpoint: int | str = "last", **keywords: "Unpack[types.LoadKeywords]"
) -> "Run":
    """Load a run. This can execute code that is stored in it.

    Args:
        result: A result folder, a checkpoint, an archive or URI of one, "demo", a live RLlib
            Algorithm, or Tune's Result or ResultGrid. Of a ResultGrid, the best trial is loaded by
            default. A function, a class, "module:name" or "file.py:name" plays all agents of `env`,
            and None plays them at random.
        env: A registered name, a gymnasium id, "module:factory", "harvest" or "cleanup"; or a class
            or function that takes the env config. False loads the policies alone, for `Run.actor`.
        policy_map: What plays the agents that match a glob: a policy of this checkpoint, another
            `Run`, a function or class, or a reference such as "other_run@120::main", "bot.py:act",
            "random" or "idle".
    """
    return load_for(None, result, {"checkpoint": checkpoint, **keywords})


def load_for(purpose: Purpose | None, result: Any, keywords: dict[str, Any]) -> "Run":
    """Load a run for a command whose options may be known already."""
    if hasattr(result, "experiment_path") and len(result) > 1:
        keywords.setdefault("trial", "best")
    options, finder = load_options({**keywords, "purpose": purpose})
    path, temporary = (result, None) if plays_by_itself(result) else path_of(result)
    rules = rules_of([path], options)
    with chdir(start := Path.cwd()):
        loaded = guarded(rules, load_run, path, options, finder)
        directory = None if Path.cwd() == start else Path.cwd()
    return Run(loaded, [temporary, keywords.get("policy_map")], directory, rules)


def rules_of(operands: Sequence[Any], options: LoadOptions) -> Rules:
    """Return the guard's rules for these runs. Those that are loaded must all allow writes."""
    loaded = [each._rules for each in operands if isinstance(each, Run)]  # noqa: SLF001
    places = [*operands, *options.imports, *(options.policy_map or {}).values()]
    places += [place for each in loaded for place in each.places]
    are_allowed = bool(loaded) and all(each.allows_writes for each in loaded)
    lists = [each.missing for each in loaded if each.missing is not None]
    is_lenient = options.play_anyway or lists
    missing = list(dict.fromkeys(chain(*lists))) if is_lenient else None
    return rules_for(places, allows_writes=options.allow_writes or are_allowed, missing=missing)


def load_options(keywords: Mapping[str, Any]) -> tuple[LoadOptions, EntrantFinder]:
    """Return the options with text for each object in `policy_map`, and a finder for that text."""
    given, finder = keywords.get("policy_map") or {}, EntrantFinder()
    if not isinstance(given, Mapping):
        raise UserError(f"policy_map is {given!r:.60}. Give a dict, as in {{'agent-*': 'shared'}}.")
    rules = {
        str(glob): as_reference(
            set_secrets_aside(checked(value, keywords.get("purpose") or ANY_USE)), finder
        )
        for glob, value in given.items()
    }
    return LoadOptions(**{**keywords, "policy_map": rules or None}), finder


def checked(given: Any, purpose: Purpose) -> Any:
    """Return the `LoadedRun` inside a `Run`, once its self-check covers a purpose.

    Any other value is returned as it is.
    """
    return play(given, lambda run: run, purpose) if isinstance(given, Run) else given


def unwrapped(given: Any) -> Any:
    """Return the `LoadedRun` inside a `Run`. Any other value is returned as it is."""
    return given._loaded if isinstance(given, Run) else given  # noqa: SLF001


def path_of(result: Any) -> tuple[str | None, TemporaryFolder | None]:
    """Return the path of a result, and a handle to keep if it lies in a temporary folder.

    A live Algorithm is saved to such a folder.
    """
    if result is None or result in BUNDLED_RUNS or is_uri(result):
        return set_secrets_aside(result), None
    if hasattr(result, "save_checkpoint") and hasattr(result, "config"):
        folder = TemporaryFolder()
        # Algorithm.save() would add the checkpoint to a Tune trial.
        result.save_checkpoint(str(folder.path))
        return str(folder.path), folder
    # Tune's ResultGrid, Result and Checkpoint
    path = getattr(result, "experiment_path", None) or getattr(result, "path", result)
    storage = getattr(getattr(result, "filesystem", None), "type_name", None)
    if scheme := {"s3": "s3", "gcs": "gs"}.get(str(storage)):
        return f"{scheme}://{path}", None
    if not isinstance(path, str | os.PathLike):
        raise UserError(
            f"Cannot load a {type(result).__name__}. Give a path, 'demo' or an Algorithm."
        )
    return os.path.abspath(Path(path).expanduser()), None  # noqa: PTH100


class Run:
    """The policies of one checkpoint, usually with their env. `load` makes a Run."""

    def __init__(
        self,
        loaded: LoadedRun,
        temporary: object = None,
        directory: Path | None = None,
        rules: Rules | None = None,
    ) -> None:
        """`directory` is where the user's code moved the working directory while it loaded."""
        self._directory, self._rules = directory, rules or Rules()
        self._inactive = loaded
        # Temporary checkpoints are deleted when this handle is dropped.
        self._temporary = temporary

    @property
    def _loaded(self) -> LoadedRun:
        """The loaded run.

        Its modules are put back first, because another run may have modules of the same names.
        """
        self._inactive.code.activate()
        return self._inactive

    @property
    def checkpoint(self) -> int | None:
        """The number of the checkpoint, if its folder has one."""
        policies = self._loaded.policies
        return policies.checkpoint.location.number if policies else None

    @property
    def policies(self) -> list[str]:
        """The ids of the checkpoint's policies."""
        policies = self._loaded.policies
        return list(policies.checkpoint.policies) if policies else []

    @property
    def agents(self) -> list[str]:
        """The agents that the env declares. With no env, the agents that the checkpoint names."""
        return play(self, lambda run: [str(agent) for agent in run.env_spec().agents])

    @takes(RolloutOptions)
    def rollout(
        self,
        episodes: int | None = None,
        seed: int = 0,
        **keywords: "Unpack[types.RolloutKeywords]",
    ) -> RolloutResult:
        """Play one episode, or as many as `episodes` or `steps` asks for."""
        options = _options(RolloutOptions, episodes, seed, keywords)

        def roll_out(run: LoadedRun) -> RolloutResult:
            folder, temporary = run_analysis(analysis := rollout_analysis(run, options))
            again = partial(_play_again, self, analysis, RolloutResult(folder))
            return RolloutResult(folder, temporary, again)

        return play(self, roll_out, Purpose.of(options))

    @takes(FIND.options, without=FIND.without)
    def find(
        self, episodes: int | None = None, seed: int = 0, **keywords: "Unpack[types.FindKeywords]"
    ) -> FindResult:
        """Find the episodes `where` something holds, or the moments `when` it happens.

        Each is an expression, or a function of the table that is true in the rows to find.
        """
        options = _options(FindOptions, episodes, seed, keywords)
        return cast(FindResult, self._perform("find", options))

    @takes(ShapleyOptions)
    def shapley(
        self,
        episodes: int | None = None,
        seed: int = 0,
        **keywords: "Unpack[types.ShapleyKeywords]",
    ) -> ShapleyResult:
        """Estimate each agent's contribution, from the same episodes under each coalition."""
        options = _options(ShapleyOptions, episodes, seed, keywords)
        return cast(ShapleyResult, self._perform("shapley", options))

    @takes(EXPLAIN.options, without=EXPLAIN.without)
    def explain(
        self,
        episodes: int | None = None,
        seed: int = 0,
        **keywords: "Unpack[types.ExplainKeywords]",
    ) -> ExplainResult:
        """Measure what the policies attend to. With `step`, try each action at that step."""
        options = _options(ExplainOptions, episodes, seed, keywords)
        return cast(ExplainResult, self._perform("explain", options))

    @takes(SweepOptions, without=["video_every"])
    def sweep(
        self, episodes: int | None = None, seed: int = 0, **keywords: "Unpack[types.SweepKeywords]"
    ) -> SweepResult:
        """Measure returns and social metrics at each checkpoint of the run, on the same seeds."""
        options = _options(SweepOptions, episodes, seed, keywords)
        return cast(SweepResult, self._perform("sweep", options))

    def actor(
        self,
        agent: AgentId | None = None,
        seed: int = 0,
        deterministic: bool = False,
        *,
        sample: bool = False,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> Actor:
        """Return one trained agent, to use in a loop of your own. This starts no Ray instance.

        Args:
            agent: The agent's id in the env. It may be left out if the run has one agent.
            seed: Episode k draws its actions as a rollout does with this seed plus k.
            deterministic: Take the best action instead of sampling.
            sample: Sample although the run's config turns exploration off.
            observation_space: The agent's observation space, if neither the run nor the env gives
                it.
            action_space: The agent's action space, in the same case.
        """
        self._loaded.require_own_policies("actor()")
        options = PlayOptions(seed=seed, deterministic=deterministic, sample=sample)
        spaces = observation_space, action_space
        checked(self, ANY_USE._replace(deterministic=deterministic, sample=sample))
        return guarded(self._rules, Actor, self._loaded, self._rules, agent, options, *spaces)

    @takes(VerifyOptions)
    def verify(self, **keywords: "Unpack[types.VerifyKeywords]") -> Verification:
        """Compare our env and our policies with those of the installed RLlib, step by step.

        If that RLlib cannot restore the run, this raises `UserError`.
        """
        return cast(Verification, self._perform("verify", VerifyOptions(**keywords)))

    @takes(ExportOptions)
    def export(self, **keywords: "Unpack[types.ExportKeywords]") -> ExportResult:
        """Write each policy as an ONNX graph, from the env's observation to its action.

        Each graph is first checked against its policy. If one differs, or if no policy can be a
        graph, this raises `UserError` and writes nothing.
        """
        return cast(ExportResult, self._perform("export", ExportOptions(**keywords)))

    def algorithm(self) -> Any:
        """Build the full RLlib Algorithm, on the CPU with no remote workers.

        This starts Ray. The Algorithm is yours, so its env may change files as it does in training.
        """
        from visualizer.rllib.full_algorithm import build_algorithm  # imports Ray

        self._loaded.require_own_policies("algorithm()")
        own = play(self, without_self_check)
        with in_its_directory(self):
            return build_algorithm(own.policies, own.env)

    def _perform(self, name: str, options: Any) -> Any:
        command = command_named(name)
        is_sweep = command.takes == "trials"
        return play(
            self,
            lambda run: perform(command, [for_sweep(run)] if is_sweep else run, options),
            None if name == "verify" else Purpose.of(options),
        )

    def __repr__(self) -> str:
        return f"<Run {self._loaded.label}>"


def _options(
    kind: type[Given], episodes: int | None, seed: int, keywords: Mapping[str, Any]
) -> Given:
    return kind(**kind.among({"episodes": episodes, "seed": seed, **keywords}))


def in_its_directory(run: Run) -> AbstractContextManager[None]:
    """Return the context in which the working directory is the one that the run's env expects."""
    return chdir(run._directory or Path.cwd())  # noqa: SLF001


def play(
    run: Run, function: Callable[[LoadedRun], Result], purpose: Purpose | None = None
) -> Result:
    """Call a function with the loaded run, under the guard and in the run's directory.

    If there is a purpose, the run's self-check is first made to cover that.
    """

    def work(loaded: LoadedRun) -> Result:
        remember(*loaded.users_parts)
        if purpose:
            loaded = run._inactive = ready_for(loaded, purpose)  # noqa: SLF001
            remember(*loaded.users_parts)  # It may have been loaded anew.
        return function(loaded)

    with in_its_directory(run):
        return guarded(run._rules, work, run._loaded)  # noqa: SLF001


def _play_again(
    run: Run, analysis: RolloutAnalysis, earlier: RolloutResult, number: int
) -> Episode:
    """Play an unrecorded episode again to record it, and check that its returns are the same."""
    folder, returns = TemporaryFolder(), earlier.returns
    steps = int(earlier.metrics.set_index("episode")["steps"][number])
    data = play(run, lambda _: analysis.record_again(number, steps, folder.path))
    episode = Episode(data, temporary=folder, run=earlier.info)
    rows = returns[returns["episode"] == number]
    now = [episode.returns.get(agent, np.inf) for agent in rows["agent"]]
    if not np.allclose(now, rows["return"], rtol=1e-3, equal_nan=True):
        raise UserError(
            f"Episode {number} was not recorded, and playing its seed again gave other returns. "
            "The env has randomness that its seed does not set. Pass record=True to rollout()."
        )
    return episode
