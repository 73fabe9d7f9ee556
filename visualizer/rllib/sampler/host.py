"""Answer visualize-rllib's requests, with the user's env and their own Ray's policies.

RLlib's sampler drives the env. The env's `step` is replaced by one that reports what RLlib chose
and waits to be told what to play, so that stand-ins can take an agent's place.
"""

import inspect
import os
import random
import sys
import tempfile
import traceback
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...adapters.env_layers import declared, layers, takes_seed
from ...adapters.renderers import find_renderer, set_rgb_render_mode, silence_pygame
from ...errors import Flag, UserError
from ...user_code.training_script.run import import_file
from . import wire
from .any_ray import Restored, has_infos_on_reset, restore, run_without_instance

_OWN_ATTRIBUTES = (
    *("possible_agents", "_agent_ids", "observation_space", "action_space"),
    *("observation_spaces", "action_spaces"),
)
_DECLARED = ("idle_action", "noop_action", "harmless_actions", "action_names", "agent_colors")


class _NextRequest(BaseException):
    """Leaves RLlib's sampler, which would catch a plain Exception, with a request to answer."""


class Host:
    """Serves one run, one episode at a time."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes], folder: str) -> None:
        self._requests, self._answers, self._folder = requests, answers, folder
        self._run: Mapping[str, Any] = {}

    def serve(self) -> None:
        """Answer requests until the other side closes the pipe."""
        request = self.receive()
        while True:
            kind, values = request
            try:
                (self._load if kind == "load" else self._play)(**values)
            except _NextRequest as following:
                request = following.args[0]
                continue
            except Exception as error:
                text = str(error) if isinstance(error, UserError) else traceback.format_exc()
                self.send("error", text=text)
            request = self.receive()

    def receive(self) -> "tuple[str, dict[str, Any]]":
        """Wait for a request."""
        line = self._requests.readline()
        if not line:
            raise SystemExit
        return wire.read(line)

    def send(self, kind: str, **values: Any) -> None:
        """Answer a request."""
        wire.send(self._answers, kind, **values)

    def _load(self, **run: Any) -> None:
        import ray

        self._run, Flag.for_command_line = run, run["for_command_line"]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            for index, name in enumerate(run["imports"], 1):
                if name.endswith(".py"):
                    sys.path.insert(0, str(Path(name).parent))
                arguments = run["import_args"] if index == len(run["imports"]) else ""
                import_file(Path(name).stem if name.endswith(".py") else name, arguments, _always)
        notes = [str(each.message) for each in caught if "training_script" in each.filename]
        print("\n".join(notes), file=sys.stderr)  # They may explain an error that follows.
        run_without_instance()
        restored = self._restore(0, None)
        self.send("loaded", ray=ray.__version__, notes=notes, **_describe(restored))
        restored.close()

    def _restore(self, seed: int, horizon: "int | None") -> Restored:
        _seed_everything(seed)
        changes = {"seed": seed % 2**31, **({"horizon": horizon} if horizon else {})}
        return restore(self._run, changes, self._folder)

    def _play(self, seed: int, horizon: "int | None", greedy: "list[str]") -> None:
        """Each episode has an Algorithm of its own, so that nothing is left from the one before."""
        restored = self._restore(seed, horizon)
        try:
            _Episode(self, restored, seed)
            restored.play(greedy)
        finally:
            restored.close()


class _Episode:
    """Stands between RLlib's sampler and the env."""

    def __init__(self, host: Host, restored: Restored, seed: int) -> None:
        self._host, self._restored, self._seed = host, restored, seed
        env = restored.env
        self._stack = layers(env)
        self._takes_seed = takes_seed(self._stack)
        self._reset, self._step = env.reset, env.step
        self._result: Any = None
        self._renderer: Any = None
        self._steps = 0
        set_rgb_render_mode(self._stack)
        vars(env).update(reset=self.reset, step=self.step)

    def reset(self, **keywords: Any) -> Any:
        if self._steps:  # RLlib has ended the episode, at its horizon.
            self._report(None)
        _seed_everything(self._seed)
        if self._takes_seed:
            result = self._reset(seed=self._seed)
        else:
            with suppress(AttributeError, NotImplementedError):
                self._restored.env.seed(self._seed % 2**32)
            result = self._reset()
        self._result = result if has_infos_on_reset() else (result, {})
        return result

    def step(self, proposed: Any) -> Any:
        self._result = self._step(self._report(proposed))
        self._steps += 1
        flags = self._result[2:-1]
        if any(flag.get("__all__") if isinstance(flag, dict) else flag for flag in flags):
            self._report(None)
        return self._result

    def _report(self, proposed: Any) -> Any:
        """Send the env's last result and RLlib's actions on it. Return the actions to play."""
        policies = self._restored.mapping.chosen
        self._host.send("stepped", result=self._result, actions=proposed, policies=policies)
        while True:
            kind, values = request = self._host.receive()
            if kind == "step":
                return values["actions"]
            if kind != "picture":
                raise _NextRequest(request)
            self._host.send("picture", picture=self._picture())

    def _picture(self) -> Any:
        states = random.getstate(), np.random.get_state()  # Drawing must not use up random numbers.
        try:
            if self._renderer:
                return np.asarray(self._renderer())
            self._renderer, picture = find_renderer(self._stack, warns=bool(self._steps))
            return None if picture is None else np.asarray(picture)
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def _always() -> bool:
    return True


def _seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def _describe(restored: Restored) -> "dict[str, Any]":
    stack = layers(restored.env)
    multi = [each for each in stack if "MultiAgentEnv" in (c.__name__ for c in type(each).__mro__)]
    is_multi_agent, owner = bool(multi), multi[0] if multi else restored.env
    attributes = {name: declared([owner], name) for name in _OWN_ATTRIBUTES}
    attributes.update({name: declared(stack, name) for name in _DECLARED})
    agents = list(attributes["possible_agents"] or attributes["_agent_ids"] or ())
    if is_multi_agent and not agents:  # An env of an early Ray declares none.
        first = restored.env.reset()
        agents = attributes["possible_agents"] = list(first[0] if has_infos_on_reset() else first)
    return {
        "is_multi_agent": is_multi_agent,
        "attributes": {name: value for name, value in attributes.items() if _is_data(value)},
        "mapping": {agent: restored.mapping.outside_episodes(agent) for agent in agents},
        "can_sample": restored.can_sample,
        "action_spaces": restored.action_spaces,
    }


def _is_data(value: Any) -> bool:
    return value is not None and not inspect.isroutine(value)


def main() -> None:
    """Serve on standard input and output, which the user's code then cannot read or print to."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    silence_pygame()
    with tempfile.TemporaryDirectory() as folder, suppress(SystemExit):
        os.environ["TUNE_RESULT_DIR"] = os.environ["RAY_AIR_LOCAL_CACHE_DIR"] = folder
        Host(requests, answers, folder).serve()
    sys.stdout.flush()
    os._exit(0)  # An Algorithm's threads would keep the process alive.
