"""One checkpoint in the host: its Algorithm, which is kept for all episodes, and its env."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..envs.layers import declared, layers, read_attributes
from ..patching import has_gymnasium_api
from ..randomness import IsolatedRandomState
from ..state.snapshot import Snapshot
from .driver import close_quietly
from .restoring import Restored
from .served_env import ServedEnv, describe


class ServedRun:
    """Answers the requests about one run.

    The run plays in its own env through `reset` and `step`. Through `observe` it plays on results
    from any other env, as an opponent or an actor does.
    """

    def __init__(self, run: "Mapping[str, Any]", folder: str) -> None:
        self._run, self._folder, self._changes = run, folder, {}  # type: ignore[var-annotated]
        self._restore(0, {})
        self._uses_up = False  # whether making an env has been seen to change the user's code
        self._at_start: Snapshot | None = None
        self._proposed: Any = None
        self._is_multi_agent = self._is_sampling = self._keeps_env = False
        self.live: Any = None

    def describe(self) -> "dict[str, Any]":
        """Return what the env and the policies declare."""
        sampler, mapping = self._restored.sampler, self._restored.mapping
        env = IsolatedRandomState(0).call(describe, sampler.env)
        agents = env["attributes"].get("possible_agents") or env["attributes"].get("_agent_ids")
        self._is_multi_agent = env["is_multi_agent"]
        usual = {a: IsolatedRandomState(0).call(mapping.outside_episodes, a) for a in agents or ()}
        self._built.restore()
        return {
            "env": env,
            "mapping": usual,
            "can_sample": sampler.can_sample,
            "action_spaces": sampler.action_spaces,
            "horizon": sampler.horizon,
        }

    def reset(
        self,
        seed: int,
        is_new: bool,
        keeps_env: bool,
        play: "Mapping[str, Any] | None",
        options: Any = None,
    ) -> "dict[str, Any]":
        """Begin an episode in the run's own env.

        Args:
            seed: The episode's seed.
            is_new: Whether to make a new env, or else to reset the last one.
            keeps_env: Whether the env will play further episodes.
            play: How the policies play. If it is None they do not, and the env shows the members of
                its groups.
            options: What the env's `reset` is given as its options.
        """
        self._keeps_env, self._is_sampling = keeps_env, play is not None
        if play is not None:
            self._prepare(seed, play, is_new=is_new)
        if is_new:
            self._make_env(seed, shows_members=play is None)
        sampler, self._is_unused = self._restored.sampler, False
        self._reset_again = partial(self.live.reset, seed, options)

        def reset() -> Any:
            result, own = self._reset_again(), self._built.own_among(layers(self.live.env))
            self._at_start = None if keeps_env else Snapshot(*own, beside=self._built)
            return result

        if play is None:
            reset()
            return self._answer({})
        if sampler.env is not self.live.env:  # The Algorithm may be newer than the env.
            sampler.env.__dict__ = self.live.env.__dict__
        return self._answer(sampler.begin(seed, play["greedy"], reset))

    def step(self, actions: Any) -> "dict[str, Any]":
        """Play `actions`, whether or not RLlib chose them."""
        is_over, sampler = self.live.step(actions), self._restored.sampler
        if not self._is_sampling:
            return self._answer({})
        self._note_taken(actions if self._is_multi_agent else {None: actions})
        if is_over and self._keeps_env:  # A callback may prepare the env for its next episode.
            with suppress(Exception):  # What RLlib does only for training need not work here.
                sampler.advance(self.live.result)
        return self._answer(None if is_over else sampler.advance(self.live.result))

    def redraw_env(self, seed: int) -> "dict[str, Any]":
        """Let a seed decide what the env draws from now on."""
        self.live.redraw(seed)
        return {}

    def redraw_policies(self, seed: int) -> "dict[str, Any]":
        """Do the same for the policies."""
        self._restored.sampler.redraw(seed)
        return {}

    def what_lasts(self) -> "dict[str, Any]":
        """Return the name of something that the last episode has changed for later ones, if any."""
        changes = list(self._built.changes())
        if not changes and self._at_start:
            self._reset_again()
            changes = list(self._at_start.changes())
        if self._restored.sets_env_up:
            return {"name": "what the run's callback sets up once"}
        return {"name": changes[0].name if changes else ""}

    def close_env(self) -> "dict[str, Any]":
        """Close the env of the last episode, unless it will play further ones."""
        if self.live and not self._keeps_env and "close" not in vars(self.live.env):
            own = vars(self.live.env)
            close_quietly(self.live.env)
            own["close"] = partial(own.pop, "close")  # RLlib closes it again before the next one.
        return {}

    def picture(self) -> "dict[str, Any]":
        """Return the env's picture."""
        return {"picture": self.live.picture()}

    def read(self, names: "list[str]") -> "dict[str, Any]":
        """Return some attributes of the env."""
        return {"infos": read_attributes(self.live.env, names)}

    def observe(
        self,
        step: "list[Any]",
        seed: int,
        play: "Mapping[str, Any] | None",
        taken: "dict[Any, Any]",
    ) -> Any:
        """Return RLlib's actions on another env's observations, rewards, dones and infos.

        An episode begins if `play` is given. `taken` has the last actions that others chose.
        """
        observations, rewards, dones, infos = (
            step if self._is_multi_agent else [next(iter(each.values())) for each in step]
        )
        flags = [dones, False]
        if self._is_multi_agent:
            flags = [{**dones, "__all__": False}, dict.fromkeys([*dones, "__all__"], False)]
        if play is None:
            self._note_taken(taken if self._is_multi_agent else dict(zip([None], taken.values())))
            result = (observations, rewards, *flags[: 1 + has_gymnasium_api()], infos)
            return self._proposal(self._restored.sampler.advance(result))
        self._prepare(seed, play, is_new=True)
        self._policies.restore()
        first = (observations, infos) if has_gymnasium_api() else observations
        return self._proposal(self._restored.sampler.begin(seed, play["greedy"], lambda: first))

    def explain(self, with_values: bool) -> "dict[str, Any]":
        """Return the policies' latest outputs, if wanted with the values of their critics."""
        if with_values:
            self._restored.sampler.add_values()
        return {"outputs": self._restored.sampler.outputs}

    def action_space(self, agent: Any) -> Any:
        """Return an agent's action space, as the env declares it or else as its policy has it."""
        for name in ("action_spaces", "action_space"):
            space = declared(layers(self.live.env), name)
            by_agent = getattr(space, "spaces", space)
            if isinstance(by_agent, Mapping) and agent in by_agent:
                return by_agent[agent]
        trained = self._restored.sampler.action_spaces
        return trained.get(self._restored.mapping.chosen.get(agent, ""), space)

    def close(self) -> None:
        """End the Algorithm."""
        self._restored.close()

    def _restore(self, seed: int, changes: "Mapping[str, Any]", *, renews: bool = False) -> None:
        """Build the Algorithm. If it `renews`, the user's code is first made as it was imported."""
        if renews:
            (self._restored.imported if self._uses_up else self._built).restore()
        restored = IsolatedRandomState(seed).call(Restored, self._run, changes, self._folder)
        self._restored: Restored = restored
        self._changes = {key: value for key, value in changes.items() if key != "seed"}
        classes = [type(layer) for layer in layers(restored.sampler.env)]
        own = [*restored.sampler.users_parts, restored.mapping.function]
        self._built: Snapshot = Snapshot()
        for each in classes:
            self._built.adopt(each)
        self._built.add(*restored.imported.roots, *classes, *own)
        self._policies, self._is_unused = Snapshot(*restored.sampler.users_parts), True

    def _make_env(self, seed: int, *, shows_members: bool) -> None:
        """Start from the user's code as it was imported, with a new env.

        An env that a callback has set up, or whose making uses something up, can only be the one
        that a new Algorithm makes for itself.
        """

        def shown(env: Any) -> Any:
            return env.env if shows_members else env

        self._built.restore(clears_caches=self._keeps_env)
        if not (self._restored.sets_env_up or self._uses_up):
            self._is_unused = False
            self.live = ServedEnv(lambda: shown(self._restored.sampler.make_env()), seed)
            self._uses_up = any(self._built.changes())
            if not self._uses_up:
                return
        if not self._is_unused:
            mapping = self._restored.mapping
            self.close()
            self._restore(0, self._changes, renews=True)
            self._restored.mapping.rules = mapping.rules
        self.live = ServedEnv(lambda: shown(self._restored.sampler.env), seed)

    def _note_taken(self, taken: "Mapping[Any, Any]") -> None:
        """Tell RLlib of the actions that were taken in the place of those that it proposed."""
        proposed = self._proposed if self._is_multi_agent else {None: self._proposed}
        for agent in taken.keys() & (proposed or {}).keys():
            if _numbers(taken[agent]) != _numbers(proposed[agent]):
                self._restored.sampler.note_taken(agent, taken[agent])

    def _prepare(self, seed: int, play: "Mapping[str, Any]", *, is_new: bool) -> None:
        """Make the Algorithm ready for an episode. It is built again only where it must be."""
        sampler, changes = self._restored.sampler, dict(self._changes)
        sampler.end()
        if sampler.horizon and (play["horizon"] or 0) > sampler.horizon:
            changes["horizon"] = play["horizon"]
        if not sampler.is_set_by_seed(play["greedy"]):
            changes["seed"] = seed % 2**31
        if changes != self._changes or "seed" in changes:
            if not is_new:
                sampler.env.__dict__ = {}  # This keeps the env that we hold from being closed.
            self.close()
            self._restore(seed, changes, renews=is_new)
        self._restored.mapping.rules, self._restored.mapping.chosen = play["rules"], {}

    def _answer(self, actions: Any) -> "dict[str, Any]":
        return {"result": self.live.result, **self._proposal(actions)}

    def _proposal(self, actions: Any) -> "dict[str, Any]":
        self._proposed = actions
        return {"actions": actions, "policies": dict(self._restored.mapping.chosen)}


def _numbers(action: Any) -> "list[Any]":
    if isinstance(action, dict):
        action = [action[key] for key in sorted(action)]
    if isinstance(action, (list, tuple)):
        return [number for part in action for number in _numbers(part)]
    return list(np.ravel(action).tolist())
