"""One checkpoint in the host: its Algorithm, which is kept for all episodes, and its env."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ..envs.layers import declared, layers
from ..patching import has_gymnasium_api
from ..randomness import IsolatedRandomState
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
        self._restored: Restored = IsolatedRandomState(0).call(Restored, run, {}, folder)
        self._is_multi_agent = self._is_sampling = self._keeps_env = False
        self.live: Any = None

    def describe(self) -> "dict[str, Any]":
        """Return what the env and the policies declare."""
        sampler, mapping = self._restored.sampler, self._restored.mapping
        env = IsolatedRandomState(0).call(describe, sampler.env)
        agents = env["attributes"].get("possible_agents") or env["attributes"].get("_agent_ids")
        self._is_multi_agent = env["is_multi_agent"]
        return {
            "env": env,
            "mapping": {
                a: IsolatedRandomState(0).call(mapping.outside_episodes, a) for a in agents or ()
            },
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
        sampler = self._restored.sampler
        if is_new:
            make = sampler.make_env if play else lambda: sampler.make_env().env
            self.live = ServedEnv(make, seed)
        reset = partial(self.live.reset, seed, options)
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
        if is_over and self._keeps_env:  # A callback may prepare the env for its next episode.
            with suppress(Exception):  # What RLlib does only for training need not work here.
                sampler.advance(self.live.result)
        return self._answer(None if is_over else sampler.advance(self.live.result))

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

    def observe(self, step: "list[Any]", seed: int, play: "Mapping[str, Any] | None") -> Any:
        """Return RLlib's actions on another env's observations, rewards, dones and infos.

        An episode begins if `play` is given.
        """
        observations, rewards, dones, infos = (
            step if self._is_multi_agent else [next(iter(each.values())) for each in step]
        )
        flags = [dones, False]
        if self._is_multi_agent:
            flags = [{**dones, "__all__": False}, dict.fromkeys([*dones, "__all__"], False)]
        if play is None:
            result = (observations, rewards, *flags[: 1 + has_gymnasium_api()], infos)
            return self._proposal(self._restored.sampler.advance(result))
        self._prepare(seed, play, is_new=True)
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
            self._restored = IsolatedRandomState(seed).call(
                Restored, self._run, changes, self._folder
            )
            self._changes = {key: value for key, value in changes.items() if key != "seed"}
        elif is_new:
            sampler.snapshot.restore()
        self._restored.mapping.rules, self._restored.mapping.chosen = play["rules"], {}

    def _answer(self, actions: Any) -> "dict[str, Any]":
        return {"result": self.live.result, **self._proposal(actions)}

    def _proposal(self, actions: Any) -> "dict[str, Any]":
        return {"actions": actions, "policies": dict(self._restored.mapping.chosen)}
