"""The host answers visualize-rllib's requests, with the user's env and their own Ray's policies."""

import copy
import hashlib
import importlib
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..calling import Caller, CannotCall
from ..errors import UserError
from ..guard.overlay import OVERLAY
from ..guard.places import resolved
from ..randomness import IsolatedRandomState, reseed, restoring_random_state
from ..scripts.imports import import_and_record
from ..scripts.run import folder_for, import_file
from ..state.snapshot import Snapshot
from .served_run import ServedRun


class Host:
    """Holds runs and functions, each under the key that it was loaded with."""

    def __init__(self, folder: str) -> None:
        """`folder` takes whatever an Algorithm writes."""
        self._folder, self._served = folder, {}  # type: ignore[var-annotated]
        self._scripts: list[Any] = []
        self._workplace: Path | None = None  # the folder that the user's code expects to run in
        self._playing: Any = None  # the run whose env was reset last
        self._functions = Snapshot()  # the functions that play, as they were imported

    @restoring_random_state
    def answer(
        self, kind: str, key: Any = None, dropped: "Sequence[Any]" = (), **values: Any
    ) -> Any:
        """Carry out a request, after letting go of what was `dropped`."""
        if self._workplace:
            os.chdir(str(self._workplace))
        for each in dropped:
            getattr(self._served.pop(each, None), "close", list)()
        if kind == "import":
            return self._import(**values)
        if kind == "close_env":
            return self._playing.close_env() if self._playing else {}
        if kind in ("run", "function", "callable"):
            self._served[key], found = getattr(self, f"_load_{kind}")(**values)
            return found
        served = self._served[key]
        if kind == "call":
            return {"action": served.call(run=self._playing, **values)}
        if kind == "reset":
            self._playing = served
            if values["is_new"]:
                self._functions.restore()
        if kind == "what_lasts":
            for change in self._functions.changes():
                return {"name": change.name}
        return getattr(served, kind)(**values)

    def _import(self, imports: "list[list[str]]", path: "list[str]") -> "dict[str, Any]":
        """Import modules, each given as its folder, its name and its arguments."""
        sys.path += [each for each in path if each not in sys.path]
        for folder, name, arguments in imports:
            sys.path.insert(0, folder)
            self._scripts.append(import_and_record(Path(folder), name, arguments))
        self._workplace = folder_for(self._scripts)
        return {"ray": importlib.import_module("ray").__version__}

    def _load_run(self, **run: Any) -> "tuple[ServedRun, dict[str, Any]]":
        import ray
        from ray.tune.registry import _global_registry

        OVERLAY.runs.update(resolved(each) for each in (run["path"], run["params"]) if each)
        if not Path(run["path"]).exists():
            raise UserError(f"RLlib's own sampler needs {run['path']} on each machine that plays.")
        run["scripts"] = self._scripts
        for category, name, pickled in run["registered"]:
            _global_registry.register(category, name, pickle.loads(pickled.tobytes()))
        try:
            served = ServedRun(run, self._folder)
        except FileNotFoundError as error:
            folder = folder_for(self._scripts, error)
            if folder in (None, self._workplace):
                raise
            self._workplace = folder
            os.chdir(str(self._workplace))
            served = ServedRun(run, self._folder)
        return served, {"ray": ray.__version__, **served.describe()}

    def _load_function(
        self, folder: str, module: str, name: str, label: str
    ) -> "tuple[ServedFunction, Mapping[str, Any]]":
        sys.path.insert(0, folder)
        home = import_file(module, None, lambda: True)
        file = Path(str(home.__file__))
        found = {"file": str(file), "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        self._functions.add(attrgetter(name)(home))
        return ServedFunction(attrgetter(name)(home), label), found

    def _load_callable(
        self, function: Any, label: str
    ) -> "tuple[ServedFunction, Mapping[str, Any]]":
        self._functions.add(pickle.loads(function.tobytes()))
        return ServedFunction(self._functions.roots[-1], label), {}


class ServedFunction:
    """Answers the requests about one function."""

    def __init__(self, function: "Callable[..., Any]", label: str) -> None:
        self._function, self._label = function, label
        Caller(function, label)  # This refuses parameters that cannot be filled.
        self._players: dict[Any, tuple[Caller, dict[str, Any]]] = {}
        self._generators: dict[Any, IsolatedRandomState] = {}

    def call(
        self, values: "Mapping[str, Any]", seeds: "list[int] | None", is_new: bool, run: Any
    ) -> Any:
        """Return the function's action.

        Args:
            values: The agent, and its observation, reward and info.
            seeds: New seeds for the global generators, for `rng` and for `action_space`, if any.
            is_new: Whether this is the agent's first action of an episode.
            run: The `ServedRun` whose env is being played, or None.
        """
        agent = values["agent"]
        if is_new:
            generator = getattr(np.random, "default_rng", None)
            lasting = {
                "env": run and run.live.env,
                "rng": generator and generator(0),
                "action_space": copy.deepcopy(run and run.action_space(agent)),
            }
            self._players[agent] = Caller(self._function, self._label), lasting
        caller, lasting = self._players[agent]
        if seeds:  # The function may have kept these objects, so they are seeded in place.
            self._generators[agent] = IsolatedRandomState(seeds[0])
            if lasting["rng"]:
                reseed(lasting["rng"], seeds[1])
            if hasattr(lasting["action_space"], "seed"):
                lasting["action_space"].seed(seeds[2] % 2**31)

        def value_of(what: str) -> Any:
            if what not in values and lasting[what] is None:
                raise CannotCall(f"{self._label} asks for `{what}`, which this run cannot give it.")
            return values[what] if what in values else lasting[what]

        return self._generators[agent].call(caller, value_of)
