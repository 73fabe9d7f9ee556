"""Envs and policies, packed for workers, which may share no file system with the driver."""

import atexit
import io
import pickle
import shutil
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import gymnasium

from visualizer.errors import Flag, UserError, listed
from visualizer.options.loading import LoadOptions
from visualizer.portable.scripts.source import is_file_name
from visualizer.portable.state.fresh import start_anew
from visualizer.rllib.checkpoints.locate import find_result
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies, registered_models
from visualizer.user_code.imports import UserCode, module_name
from visualizer.user_code.registrations import BUILDERS, add_registrations, local_registrations

MAX_DATA_FILE, MAX_CODE = 16 * 2**20, 256 * 2**20
_OUR_PACKAGES = ("visualizer", "dilemmas", "__main__", "__mp_main__")


class _PackedPolicies(NamedTuple):
    path: str  # of the checkpoint, among the bundle's files
    config: dict[str, Any]  # as the driver read it, which may include logs that are not sent along
    options: LoadOptions
    moved_by: Mapping[str, str]


@dataclass(frozen=True)
class Bundle:
    """Envs and policy sources, with the checkpoints' files and the user's code."""

    name: str
    files: dict[str, bytes]
    imports: list[str]
    import_args: str | None
    # These two stay pickled until the user's code, which they may refer to, has been unpacked.
    registries: bytes
    contents: bytes
    for_command_line: bool  # whether messages name flags or keywords

    @classmethod
    def pack(
        cls,
        contents: Sequence[Any],
        imports: Sequence[str],
        import_args: str | None = None,
        *,
        local: bool = False,
    ) -> Self:
        """Pack an env and then its sources.

        Args:
            contents: The env and the sources.
            imports: The modules to import first.
            import_args: The command-line arguments of the last module.
            local: Whether the workers are on this machine, and find the user's code themselves.
        """
        files = {} if local else dict(_user_code())
        # Workers of Ray get the registrations from the cluster, so only local workers need them.
        registrations = local_registrations() if local else {}
        places: dict[int, str] = {}  # by checkpoint, which several sources may share
        names = _module_names(imports)

        def as_files(value: Any) -> _PackedPolicies | None:
            if not (isinstance(value, PolicySet) and value.travels_as_files):
                return None
            _check_names_differ(value.options.imports, imports)
            place = places.setdefault(id(value.checkpoint), f"checkpoint_files/{len(places)}")
            for key, model in registered_models(value.checkpoint).items() if local else ():
                registrations[key] = _dump(model)  # A running Ray may hold it.
            return _pack_policies(value, place, files)

        pickled = _dump(contents, as_files)
        specs = {
            name: each for name, each in gymnasium.registry.items() if name == contents[0].name
        }
        known = _dump((BUILDERS, specs, registrations))
        return cls(
            uuid.uuid4().hex, files, names, import_args, known, pickled, Flag.for_command_line
        )

    def unpack(self, parent: Path | None = None) -> list[Any]:
        """Load the contents, with the files in a new folder that lasts as long as this process."""
        Flag.for_command_line = self.for_command_line
        folder = Path(tempfile.mkdtemp(prefix="visualize-rllib-", dir=parent))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        sys.path.insert(0, str(folder / "code"))
        code = UserCode(self.imports, self.import_args)
        builders, specs, registrations = pickle.loads(self.registries)
        BUILDERS.update(builders)
        gymnasium.registry.update(specs)
        add_registrations(registrations)
        loaded: dict[str, PolicySet] = {}

        def from_files(packed: _PackedPolicies) -> PolicySet:
            path, config, options, rules = packed
            if path not in loaded:
                checkpoint = read_checkpoint(find_result(folder / path).checkpoints[-1])
                names = _module_names(options.imports)
                own = code if names == self.imports else UserCode(names, options.import_args)
                loaded[path] = load_policies(
                    replace(checkpoint, config=config), options, own.modules
                )
            return loaded[path].moved(rules) if rules else loaded[path]

        env, *sources = _load(self.contents, from_files)
        code.activate()
        for source in sources:
            # A run that only provides the env for a comparison need not fit that env.
            with suppress(UserError):
                source.check_env(env.open())  # This builds its networks and connectors.
        start_anew()
        return [env, *sources]


def dump_beside(value: Any, contents: Sequence[Any]) -> bytes:
    """Pickle `value`. Parts that a bundle already holds are written as references to it."""
    indices = {id(each): index for index, each in enumerate(contents)}
    return _dump(value, lambda part: indices.get(id(part)))


def load_beside(pickled: bytes, contents: Sequence[Any]) -> Any:
    """Read what `dump_beside` wrote, given the unpacked contents of the bundle."""
    return _load(pickled, contents.__getitem__)


def _dump(value: Any, substitute: Callable[[Any], Any] = lambda _: None) -> bytes:
    """Pickle `value`. A part for which `substitute` returns something is stored as that instead."""
    from ray import cloudpickle  # slow to import, and a short job starts no worker

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> Any:
            return substitute(part)

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _load(pickled: bytes, restore: Callable[[Any], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, substitute: Any) -> Any:
            return restore(substitute)

    return Unpickler(io.BytesIO(pickled)).load()


def _module_names(imports: Sequence[str]) -> list[str]:
    return list(map(module_name, imports))


def _check_names_differ(imports: Sequence[str], others: Sequence[str]) -> None:
    """Refuse two files with the same name, since a worker finds a module by its name alone."""
    files = {Path(name).resolve() for name in [*imports, *others] if is_file_name(name)}
    if len({module_name(str(file)) for file in files}) < len(files):
        raise UserError(
            f"The runs import different files of one name, among {listed(sorted(files))}, which "
            "workers cannot tell apart. Rename one of the files."
        )


def _pack_policies(policies: PolicySet, place: str, files: dict[str, bytes]) -> _PackedPolicies:
    checkpoint = policies.checkpoint
    top = checkpoint.location.trial or checkpoint.root
    params = [path for name in ("params.json", "params.pkl") if (path := top / name).is_file()]

    def packed_name(path: Path) -> str:
        return f"{place}/{path.relative_to(top.parent).as_posix()}"

    for path in [*checkpoint.files(), *params]:
        if packed_name(path) not in files:
            files[packed_name(path)] = path.read_bytes()
    options = replace(policies.options, env=None)
    return _PackedPolicies(
        packed_name(checkpoint.location.path), checkpoint.config, options, policies.moved_by
    )


def _user_code() -> Iterator[tuple[str, bytes]]:
    """Yield every imported module that is not installed, with the small files of its package."""
    size = 0
    for root in _user_roots():
        for path in filter(Path.is_file, sorted(root.rglob("*")) if root.is_dir() else [root]):
            relative = PurePosixPath(path.relative_to(root.parent).as_posix())
            is_hidden = any(part.startswith((".", "__pycache__")) for part in relative.parts)
            if is_hidden or path.stat().st_size > MAX_DATA_FILE:
                continue
            if (size := size + path.stat().st_size) > MAX_CODE:
                raise UserError(
                    f"The package {root} is too large to send to workers; the limit is "
                    f"{MAX_CODE // 2**20} MB. Install it on the cluster and here, or move its "
                    "data out."
                )
            yield f"code/{relative}", path.read_bytes()


def _user_roots() -> set[Path]:
    library = Path(sysconfig.get_path("stdlib")).resolve()
    roots = set()
    for name, module in list(sys.modules.items()):
        fields = getattr(module, "__dict__", {})
        top, file = name.partition(".")[0], fields.get("__file__")
        if top in _OUR_PACKAGES or not isinstance(file, str):
            continue
        path = Path(file).resolve()
        is_installed = {"site-packages", "dist-packages"} & set(path.parts)
        if is_installed or path.is_relative_to(library) or not path.is_file():
            continue
        depth = name.count(".") + (path.stem == "__init__")
        root = path.parents[depth - 1] if 0 < depth < len(path.parents) else path
        if root.name.partition(".")[0] == top or root.suffix == ".ipynb":
            roots.add(root)
    return roots
