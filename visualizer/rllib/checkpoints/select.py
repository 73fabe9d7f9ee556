"""What tells the trials of an experiment apart, and which `--trial` and `--checkpoint` mean."""

import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from visualizer.errors import Flag, UserError, listed
from visualizer.options.declaration import as_json
from visualizer.options.loading import LoadOptions
from visualizer.rllib.checkpoints.files import read_json_object
from visualizer.rllib.checkpoints.locate import CheckpointPath, Trial, only_trial
from visualizer.rllib.checkpoints.read import iteration_of, read_checkpoint
from visualizer.rllib.checkpoints.run_config import flat_config
from visualizer.rllib.checkpoints.training_log import logged_return, logged_returns
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.system.secrets import Cleaner

_INCIDENTAL = re.compile(
    r"(^|[._])seed$|^__|^logger_config|^output$|(log|out|output|save|storage|checkpoint|video)_?(dir|path)$",
    re.IGNORECASE,
)
_LONGEST_LABEL = 80


def select(trials: list[Trial], options: LoadOptions) -> tuple[Trial, CheckpointPath]:
    """Return the trial and the checkpoint that the options mean."""
    wanted, trials = options.checkpoint, matching_trials(trials, options.trial)
    if "best" in (wanted, options.trial):
        trial, best = _best(trials, options.best_policy)
    else:
        trial = only_trial(
            trials, f"{Flag('trial', options.trial)} still" if options.trial else "RESULT"
        )
    if wanted == "best":
        return trial, best
    if wanted == "last":
        return trial, trial.checkpoints[-1]
    if not str(wanted).isdecimal():
        raise UserError(f"The checkpoint {wanted!r} is not a number, `last` or `best`.")
    return trial, trial.numbered(int(wanted))


def selected_trials(trials: list[Trial], options: LoadOptions) -> list[Trial]:
    """Return the trials of an experiment that --trial selects, for a command that takes several."""
    if len(trials) == 1:
        return trials
    if options.trial == "best":
        return [_best(trials, options.best_policy)[0]]
    return matching_trials(trials, options.trial)


def matching_trials(trials: list[Trial], pattern: str | None) -> list[Trial]:
    """Return the trial with this name, or else the trials whose name contains this glob."""
    if pattern is None or pattern == "best":
        return trials
    names = [trial.name or trial.path.name for trial in trials]
    for matches in (
        lambda name: name == pattern,
        lambda name: fnmatchcase(name, pattern),
        lambda name: fnmatchcase(name, f"*{pattern}*"),
    ):
        if found := [trial for trial, name in zip(trials, names, strict=True) if matches(name)]:
            return found
    raise UserError(f"{Flag('trial', pattern)} matches no trial. Trials: {listed(names)}.")


def _best(trials: list[Trial], policy: str | None) -> tuple[Trial, CheckpointPath]:
    scored = [
        (value, trial, checkpoint)
        for trial in trials
        for value, checkpoint in zip(
            checkpoint_returns(trial, policy), trial.checkpoints, strict=True
        )
        if value is not None
    ]
    if not scored:
        raise _nothing_logged(trials[0], policy)
    best = max(reversed(scored), key=lambda each: each[0])
    if len(scored) > 1 and all(math.isclose(each[0], best[0], abs_tol=1e-9) for each in scored):
        fix = (
            ""
            if policy
            else f" In a zero-sum game, go by one side with {Flag('metric', 'policy:NAME')}."
        )
        warnings.warn(
            f"All {len(scored)} checkpoints logged the same return, {best[0]:.6g}, so `best` is "
            f"merely the last checkpoint.{fix}",
            stacklevel=2,
        )
        best = scored[-1]
    return best[1:]


def _nothing_logged(trial: Trial, policy: str | None) -> UserError:
    if policy is not None:
        logged = logged_return(read_checkpoint(trial.checkpoints[-1]))
        return UserError(
            f"{Flag('metric', 'policy:' + policy)} needs that policy's logged return, and "
            f"{trial.path} has those of: "
            f"{listed(list(logged.by_policy) if logged else []) or 'no policy'}."
        )
    numbers = listed([each.number for each in trial.checkpoints])
    return UserError(
        f"`best` needs logged returns, and {trial.path} has none for its checkpoints. Give a "
        f"number: {numbers}."
    )


def checkpoint_returns(result: Trial, policy: str | None = None) -> list[float | None]:
    """Return the mean return, or one policy's, that training logged for each checkpoint."""
    numbers = iterations(result)
    in_log = logged_returns(result.checkpoints[0].trial, policy)
    returns = [in_log.get(iteration or -1) for iteration in numbers]
    for index, location in enumerate(result.checkpoints):
        # Reading a remote checkpoint would download its weights.
        if returns[index] is not None or location.mirror:
            continue
        with suppress(UserError):  # A damaged checkpoint has no return.
            if own := logged_return(read_checkpoint(location)):
                returns[index] = own.mean if policy is None else own.by_policy.get(policy)
    return returns


def iterations(result: Trial) -> list[int | None]:
    """Return each checkpoint's iteration, with None for a checkpoint that is damaged."""
    found: list[int | None] = []
    for checkpoint in result.checkpoints:
        checkpoint.fetch(weights=False)
        try:
            found.append(iteration_of(checkpoint))
        except UserError:
            found.append(None)
    return found


class Group(NamedTuple):
    """The settings in which some trials differ from the rest, as text. It is empty if none do."""

    training: str
    env: str


def differing_settings(trials: Sequence[Trial]) -> dict[str, list[str]]:
    """Return, for each setting in which the trials differ, its value in each as text."""
    settings = [dict(_leaves(_config_of(trial))) for trial in trials]
    keys = dict.fromkeys(key for each in settings for key in each)
    columns = {key: [each.get(key, "-") for each in settings] for key in keys}
    readable = [index for index, each in enumerate(settings) if each]
    differing = (key for key, texts in columns.items() if len({texts[i] for i in readable}) > 1)
    return {key: Cleaner().alternatives(columns[key], key) for key in differing}


def seed_groups(
    trials: Sequence[Trial], names: Sequence[str], *, brief: bool = False
) -> list[Group]:
    """Return the group of each trial. Trials that differ only in their seed share a group.

    A group with too many settings to list is named after its first trial. If `brief` is set, only
    as many settings are listed as tell the groups apart.
    """
    differing = differing_settings(trials) if len(trials) > 1 else {}
    settings = {key: texts for key, texts in differing.items() if not _INCIDENTAL.search(key)}
    settings = {key: settings[key] for key in _telling_keys(settings)} if brief else settings
    of_env = {key for key in settings if key.partition(".")[0] in ("env", "env_config")}

    def labels(keys: Sequence[str]) -> list[str]:
        texts = [", ".join(f"{key}={settings[key][i]}" for key in keys) for i in range(len(trials))]
        is_short = all(len(text) <= _LONGEST_LABEL for text in texts)
        return texts if is_short else [f"as {names[texts.index(text)]}" for text in texts]

    parts = ([key for key in settings if (key in of_env) == is_env] for is_env in (False, True))
    return list(map(Group, *map(labels, parts)))


def _telling_keys(settings: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a few short settings that tell the trials apart as well as all of them do."""

    def kinds(keys: Sequence[str]) -> int:
        return len(set(zip(*(settings[key] for key in keys), strict=True)))

    chosen: list[str] = []
    for key in sorted(settings, key=lambda key: len(key) + max(map(len, settings[key]))):
        if kinds([*chosen, key]) > max(kinds(chosen), 1):
            chosen.append(key)
    return chosen


def _config_of(trial: Trial) -> Mapping[str, Any]:
    last = trial.checkpoints[-1]
    last.fetch(weights=False)
    with suppress(UserError):  # One damaged trial does not hide the others.
        if last.trial and (last.trial / "params.json").is_file():
            return flat_config(read_json_object(last.trial / "params.json"))
        return read_checkpoint(last).config
    return {}


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif not isinstance(value, Pickled):
            text = json.dumps(as_json(value), ensure_ascii=False).strip('"')
            yield f"{prefix}{key}", _same_in_any_process(text)


def _same_in_any_process(text: str) -> str:
    """Remove what differs between processes from a repr: addresses, and the order of a set."""
    if re.fullmatch(r"\{'[^':]*'(, '[^':]*')*\}", text):
        return "{" + ", ".join(sorted(text[1:-1].split(", "))) + "}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)
