"""Find the parts of a run that our loop does not call, and that may change how it plays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from visualizer.errors import UserError
from visualizer.portable.state.snapshot import Snapshot
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.run_config import callback_classes, stored_objects
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.overrides import find_overrides, mapping_reads_episode, names_and_bytecode
from visualizer.rllib.reach import ENV_NAMES, POLICY_NAMES, WORKER_NAMES, Reach
from visualizer.rllib.rebuild import rebuild

_IN_PLAY = (
    *("on_algorithm_init", "on_checkpoint_loaded", "on_create_policy", "on_episode_created"),
    *("on_episode_start", "on_episode_step", "on_episode_end", "on_sample_end"),
)
_SAMPLING = ("sample", "_sample", "get_inference_input_dict", "make_module", "make_env")
_TRAINING = ("training_step", "step", "train")


class Unsaved(NamedTuple):
    """The code, if any, through which training changed what no checkpoint keeps."""

    level: str = ""  # that of a curriculum, which changed the env
    seats: str = ""  # that of a league, which changed the policy mapping


def uncalled_in_play(
    config: Mapping[str, Any], modules: Sequence[ModuleType], env_parts: Sequence[object]
) -> str:
    """Return the name of a part that only RLlib's sampler calls, and that may affect play."""
    for key in ("env_runner_cls", "worker_cls", "sample_collector"):
        found = find_overrides(config.get(key), _SAMPLING, modules)
        if found.methods or found.unknown:
            return f"{key}, {config[key].kind},"
    if "vector_entry_point" in repr(config.get("gym_env_vectorize_mode")).lower():
        return "vector env, which gym_env_vectorize_mode asks for,"
    ways = {*ENV_NAMES, *WORKER_NAMES, *POLICY_NAMES}
    if mapping_reads_episode(config.get("policy_mapping_fn"), modules):
        ways |= {"user_data", "custom_data"}
    env = _code_of(env_parts)
    for label, stored, method in _callbacks(config, _IN_PLAY, modules):
        if _may_change(Reach(ways, env), stored, method, modules):
            return label
    return ""


def unsaved_changes(
    checkpoint: Checkpoint,
    config: Mapping[str, Any],
    modules: Sequence[ModuleType] | None,
    env_parts: Sequence[object],
) -> Unsaved:
    """Find a curriculum or a league that the user's code ran between iterations of training.

    If `modules` is None, nothing may be imported, so only code that is stored whole is read.
    """
    found, algorithms = Unsaved(), stored_objects(config.get("algo_class"))
    if checkpoint.iteration == 0:
        return found
    parts = [
        *_callbacks(config, ["on_train_result"], modules),
        *_methods(algorithms, _TRAINING, modules),
    ]
    for label, stored, method in parts:
        reach = Reach({*ENV_NAMES, *WORKER_NAMES}, _code_of(env_parts), in_training=True)
        if _may_change(reach, stored, method, modules):
            is_league = any("mapping_fn" in name for name in reach.names)
            is_kept = "policy_mapping_fn" in checkpoint.worker
            if is_league and not is_kept:
                found = found._replace(seats=label)
            if not is_league or {"set_task", "make_env", *ENV_NAMES} & reach.names:
                found = found._replace(level=label)
    return found


def _code_of(env_parts: Sequence[object]) -> Snapshot:
    code = Snapshot(beside=Snapshot())
    for part in env_parts:
        code.adopt(part if isinstance(part, type) else None)
    code.add(*env_parts)
    return code


def _callbacks(
    config: Mapping[str, Any], hooks: Sequence[str], modules: Sequence[ModuleType] | None
) -> Iterator[tuple[str, Pickled, str]]:
    """Yield each callback with a label, and with its method's name if it is in a class."""
    yield from _methods(callback_classes(config), hooks, modules)
    early = config.get("callbacks") if isinstance(config.get("callbacks"), dict) else {}
    for hook in hooks:
        for stored in stored_objects(config.get(f"callbacks_{hook}") or as_dict(early).get(hook)):
            yield f"{hook} callback", stored.fields.get("func", stored), ""


def _methods(
    classes: Sequence[Pickled], names: Sequence[str], modules: Sequence[ModuleType] | None
) -> Iterator[tuple[str, Pickled, str]]:
    for stored in classes:
        if modules is not None or not stored.name:
            for name in sorted(find_overrides(stored, names, modules or ()).methods):
                kind = " callback" if name.startswith("on_") else ""
                yield f"{name}{kind}, in {stored.kind},", stored, name


def _may_change(
    reach: Reach, stored: Pickled, method: str, modules: Sequence[ModuleType] | None
) -> bool:
    if modules is not None:
        with suppress(UserError):
            owner = rebuild(stored, modules)
            if not method:
                return reach.changes(owner)
            # RLlib joins several classes of callbacks in one, which holds them in a list.
            held = (
                cell for f in vars(owner).values() for cell in getattr(f, "__closure__", None) or ()
            )
            lists = [*vars(owner).values(), *(cell.cell_contents for cell in held)]
            classes = [owner, *(c for each in lists if isinstance(each, list) for c in each)]
            return any(reach.changes(getattr(each, method, None), each) for each in classes)
    return reach.changes_unread(*names_and_bytecode(stored, method))
