"""Envs and policies, packed for workers, which may share no file system with the driver."""

import atexit
import io
import pickle
import shutil
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

import gymnasium
from ray import cloudpickle

from visualizer.checkpoints.locate import find_result
from visualizer.checkpoints.read import read_checkpoint
from visualizer.config import LoadOptions
from visualizer.core import Groups
from visualizer.errors import UserError
from visualizer.execution.chunks import Chunk
from visualizer.policies.groups import GroupedSource, as_grouped
from visualizer.restore.load import load_policies
from visualizer.restore.model_registry import BUILDERS
from visualizer.restore.policy_set import PolicySet
from visualizer.restore.ray_internals import add_registrations, local_registrations
from visualizer.restore.user_code import UserCode

MAX_DATA_FILE, MAX_CODE = 16 * 2**20, 256 * 2**20
_OUR_PACKAGES = ("visualizer", "dilemmas", "__main__", "__mp_main__")


class _PackedPolicies(NamedTuple):
    path: str  # of the checkpoint, among the bundle's files
    config: dict[str, Any]  # as the driver read it, from logs that do not travel too
    options: LoadOptions
    groups: Groups


@dataclass(frozen=True)
class Bundle:
    """Envs and policy sources, with the checkpoints' files and the user's code."""

    name: str
    files: dict[str, bytes]
    imports: list[str]
    import_args: str | None
    # Pickled, since they may refer to the user's code, which is unpacked first.
    registries: bytes
    contents: bytes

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
            import_args: The arguments of the last one.
            local: Whether the workers are on this machine, and find the user's code themselves.
        """
        files, packed = {} if local else dict(_user_code()), list(contents)
        for index, each in enumerate(contents):
            inner, groups = (
                (each.inner, each.groups) if isinstance(each, GroupedSource) else (each, {})
            )
            if isinstance(inner, PolicySet):
                packed[index] = _pack_policies(inner, groups, f"checkpoint_files/{index}", files)
        names = [Path(name).stem if name.endswith(".py") else name for name in imports]
        # Ray's workers get its registrations from the cluster.
        registrations = local_registrations() if local else {}
        specs = {
            name: each for name, each in gymnasium.registry.items() if name == contents[0].name
        }
        pickled = cloudpickle.dumps((BUILDERS, specs, registrations)), cloudpickle.dumps(packed)
        return cls(uuid.uuid4().hex, files, names, import_args, *pickled)

    def unpack(self, parent: Path | None = None) -> list[Any]:
        """Load the contents, with the files in a new folder that lasts as long as this process."""
        folder = Path(tempfile.mkdtemp(prefix="visualize-rllib-", dir=parent))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        sys.path.insert(0, str(folder / "code"))
        modules = UserCode(self.imports, self.import_args).modules
        builders, specs, registrations = cloudpickle.loads(self.registries)
        BUILDERS.update(builders)
        gymnasium.registry.update(specs)
        add_registrations(registrations)
        contents = cloudpickle.loads(self.contents)
        for index, each in enumerate(contents):
            if isinstance(each, _PackedPolicies):
                checkpoint = read_checkpoint(find_result(folder / each.path).checkpoints[-1])
                checkpoint = replace(checkpoint, config=each.config)
                policies, env = load_policies(checkpoint, each.options, modules), contents[0].open()
                policies.check_env(as_grouped(env, each.groups) if each.groups else env)
                contents[index] = GroupedSource(policies, each.groups) if each.groups else policies
        return list(contents)


def dump_chunk(chunk: Chunk, contents: Sequence[Any]) -> bytes:
    """Pickle `chunk`, with mere references to those of its parts that a bundle holds."""
    indices, file = {id(each): index for index, each in enumerate(contents)}, io.BytesIO()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            return indices.get(id(value))

    Pickler(file).dump(chunk)
    return file.getvalue()


def load_chunk(pickled: bytes, contents: Sequence[Any]) -> Chunk:
    """Read what `dump_chunk` wrote, given the unpacked contents of the bundle."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return contents[index]

    chunk: Chunk = Unpickler(io.BytesIO(pickled)).load()
    return chunk


def _pack_policies(
    policies: PolicySet, groups: Groups, place: str, files: dict[str, bytes]
) -> _PackedPolicies:
    checkpoint = policies.checkpoint
    top = checkpoint.location.trial or checkpoint.root
    params = [path for name in ("params.json", "params.pkl") if (path := top / name).is_file()]

    def packed_name(path: Path) -> str:
        return f"{place}/{path.relative_to(top.parent).as_posix()}"

    files |= {packed_name(path): path.read_bytes() for path in [*checkpoint.files(), *params]}
    options = replace(policies.options, env=None)
    return _PackedPolicies(
        packed_name(checkpoint.location.path), checkpoint.config, options, groups
    )


def _user_code() -> Iterator[tuple[str, bytes]]:
    """Every imported module that is not installed, with the small files of its package."""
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
        if root.name.partition(".")[0] == top:
            roots.add(root)
    return roots
