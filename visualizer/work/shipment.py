"""A run packed for workers that share no file system with the driver."""

import atexit
import shutil
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

from ray import cloudpickle

from visualizer.core import UserError
from visualizer.loading.registry import BUILDERS
from visualizer.loading.setup import Setup, load_setup

MAX_DATA_FILE, MAX_CODE = 16 * 2**20, 256 * 2**20
_OUR_PACKAGES = ("visualizer", "dilemmas", "__main__", "__mp_main__")


@dataclass(frozen=True)
class Shipment:
    name: str
    files: dict[str, bytes]  # under result/ and code/
    result: str | None
    recipe: bytes  # pickled, since it may refer to the user's code, which is unpacked first

    @classmethod
    def pack(cls, setup: Setup) -> Self:
        files, result, source = dict(_user_code()), None, setup.source
        if saved := setup.saved:
            top = saved.checkpoint.trial or saved.root
            params = [
                path for name in ("params.json", "params.pkl") if (path := top / name).is_file()
            ]
            base = top.parent
            files |= {
                f"result/{p.relative_to(base).as_posix()}": p.read_bytes()
                for p in [*saved.files(), *params]
            }
            result = f"result/{saved.checkpoint.path.relative_to(base).as_posix()}"
        if content := setup.environment.map_content():
            files["code/map.txt"] = content
        imports = [Path(name).stem if name.endswith(".py") else name for name in source.imports]
        source = replace(source, imports=imports, checkpoint="last")
        recipe = cloudpickle.dumps(
            (source, setup.environment.creator, dict(setup.environment.config), BUILDERS)
        )
        return cls(uuid.uuid4().hex, files, result, recipe)

    def unpack(self) -> Setup:
        folder = Path(tempfile.mkdtemp(prefix="visualize-rllib-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        sys.path.insert(0, str(folder / "code"))
        source, creator, env_config, builders = cloudpickle.loads(self.recipe)
        BUILDERS.update(builders)
        if "code/map.txt" in self.files:
            env_config["map_file"] = str(folder / "code/map.txt")
        # The driver's env, as it found it: it may have been registered in a script or notebook.
        result = self.result and str(folder / self.result)
        return load_setup(
            replace(source, result=result, env=creator, env_config=env_config, view_radius=())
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
