"""Answer visualize-rllib's requests, with the user's env and their own Ray's policies.

Before each step it reports what RLlib chose and waits to be told what to play, so that stand-ins
can take an agent's place.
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

from ...adapters.env_layers import declared, layers
from ...adapters.renderers import find_renderer, set_rgb_render_mode, silence_pygame
from ...errors import Flag, UserError
from ...user_code.training_script.run import import_file
from . import wire
from .any_ray import Restored, run_without_instance
from .driver import has_infos_on_reset, seed_everything

_OWN_ATTRIBUTES = (
    *("possible_agents", "_agent_ids", "observation_space", "action_space"),
    *("observation_spaces", "action_spaces"),
)
_DECLARED = ("idle_action", "noop_action", "harmless_actions", "action_names", "agent_colors")


class _NextRequest(BaseException):
    """Leaves RLlib's sampler with a request to answer, when the episode is over or is given up."""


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
        with suppress(Exception):
            restored.sampler.env.close()
        restored.close()

    def _restore(self, seed: int, horizon: "int | None") -> Restored:
        seed_everything(seed)
        changes = {"seed": seed % 2**31, **({"horizon": horizon} if horizon else {})}
        return Restored(self._run, changes, self._folder)

    def _play(self, seed: int, horizon: "int | None", greedy: "list[str]") -> None:
        """Play one episode.

        Each gets a new Algorithm, so that no state is left from the episode before.
        """
        restored = self._restore(seed, horizon)
        try:
            restored.sampler.play_episode(seed, greedy, _Episode(self, restored).report)
        finally:
            restored.close()


class _Episode:
    """Lets the other side see each step, and choose the actions that are played."""

    def __init__(self, host: Host, restored: Restored) -> None:
        self._host, self._mapping = host, restored.mapping
        self._stack, self._steps = layers(restored.sampler.env), 0
        self._renderer: Any = None
        set_rgb_render_mode(self._stack)

    def report(self, result: Any, proposed: Any) -> Any:
        """Send the env's last result and RLlib's actions on it. Return the actions to play."""
        self._host.send("stepped", result=result, actions=proposed, policies=self._mapping.chosen)
        while True:
            kind, values = request = self._host.receive()
            if kind == "step":
                self._steps += 1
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


def _describe(restored: Restored) -> "dict[str, Any]":
    stack = layers(restored.sampler.env)
    multi = [each for each in stack if "MultiAgentEnv" in (c.__name__ for c in type(each).__mro__)]
    is_multi_agent, owner = bool(multi), multi[0] if multi else restored.sampler.env
    attributes = {name: declared([owner], name) for name in _OWN_ATTRIBUTES}
    attributes.update({name: declared(stack, name) for name in _DECLARED})
    agents = list(attributes["possible_agents"] or attributes["_agent_ids"] or ())
    if is_multi_agent and not agents:  # The envs of early Ray versions do not declare their agents.
        first = restored.sampler.env.reset()
        agents = attributes["possible_agents"] = list(first[0] if has_infos_on_reset() else first)
    return {
        "is_multi_agent": is_multi_agent,
        "attributes": {name: value for name, value in attributes.items() if _is_data(value)},
        "mapping": {agent: restored.mapping.outside_episodes(agent) for agent in agents},
        "can_sample": restored.sampler.can_sample,
        "action_spaces": restored.sampler.action_spaces,
    }


def _is_data(value: Any) -> bool:
    return value is not None and not inspect.isroutine(value)


def main() -> None:
    """Serve on standard input and output, and keep the user's code from reading or writing them."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    silence_pygame()
    with tempfile.TemporaryDirectory() as folder, suppress(SystemExit):
        os.environ["TUNE_RESULT_DIR"] = os.environ["RAY_AIR_LOCAL_CACHE_DIR"] = folder
        Host(requests, answers, folder).serve()
    sys.stdout.flush()
    os._exit(0)  # An Algorithm's threads would keep the process alive.
