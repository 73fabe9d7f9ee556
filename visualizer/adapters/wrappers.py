"""Look through an env's wrappers for its picture and for what it says about itself."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from traceback import format_exc
from typing import Any

import numpy as np
from PIL import ImageColor

from visualizer.core import AgentId, Array
from visualizer.errors import UserError

Renderer = Callable[[], Any]
_INNER = ("par_env", "aec_env", "env", "_env", "gym_env", "unwrapped")


class OneEnvAsVector:
    """One env with the commonest members of a vector env, for code that RLlib would give one."""

    num_envs = 1

    def __init__(self, env: Any, observation_space: Any = None, action_space: Any = None) -> None:
        self.envs, self.unwrapped = [env], self
        if observation_space is None:
            observation_space = getattr(env, "observation_space", None)
            action_space = getattr(env, "action_space", None)
        self.observation_space = self.single_observation_space = observation_space
        self.action_space = self.single_action_space = action_space

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any]:
        """Call a method of the env, or get an attribute."""
        found = declared(layers(self.envs[0]), name)
        return (found(*args, **kwargs) if callable(found) else found,)

    get_attr = call

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute on the layer that has it, or else on the outermost."""
        stack = layers(self.envs[0])
        owner = next((layer for layer in stack if hasattr(layer, name)), stack[0])
        setattr(owner, name, values[0] if isinstance(values, list | tuple) else values)


def layers(env: Any) -> list[Any]:
    """The env and all that it wraps, from the outside in."""
    found = [env]
    for layer in found:
        for name in _INNER:
            inner = _attribute(layer, name)
            if hasattr(inner, "step") and not any(inner is other for other in found):
                found.append(inner)
    return found


def _attribute(layer: Any, name: str) -> Any:
    try:
        return getattr(layer, name, None)
    except (AssertionError, NotImplementedError):  # how some wrappers say "not before reset"
        return None


def declared(stack: list[Any], *names: str) -> Any:
    """The first of these attributes that a layer has."""
    values = (_attribute(layer, name) for name in names for layer in stack)
    return next((value for value in values if value is not None), None)


def for_agent(value: Any, agent: AgentId) -> Any:
    """Return an agent's part of an attribute that holds one value for all, or a dict of them."""
    return value.get(agent) if isinstance(value, Mapping) else value


def set_rgb_render_mode(stack: list[Any]) -> None:
    """Have `render()` return a picture, although training had no use for one."""
    for layer in stack:
        metadata = _attribute(layer, "metadata")
        modes = metadata.get("render_modes", ()) if isinstance(metadata, Mapping) else ()
        if "rgb_array" in modes and _attribute(layer, "render_mode") != "rgb_array":
            with suppress(AttributeError):  # read-only on wrappers, which pass it through
                layer.render_mode = "rgb_array"
        # RLlib's make_multi_agent joins the pictures of several envs.
        if isinstance(parts := _attribute(layer, "envs"), list):
            for part in parts:
                set_rgb_render_mode(layers(part))


def find_renderer(stack: list[Any]) -> tuple[Renderer | None, Any]:
    """The first way of getting a picture that gives one, and that picture."""
    maps = (declared(stack, name) for name in ("map_to_colors", "full_map_to_colors"))
    if found := _first_that_works(filter(None, maps)):
        return found
    try:
        return _first_that_works(_renderers(stack)) or (None, None)
    except Exception:  # Many need a screen or a package that training never did.
        warnings.warn(f"The env's render() gives no picture.\n{format_exc()}", stacklevel=2)
        return None, None


def _first_that_works(renderers: Iterable[Renderer]) -> tuple[Renderer, Any] | None:
    for renderer in renderers:
        with suppress(NotImplementedError):
            if np.ndim(picture := renderer()) >= 2:
                return renderer, picture
    return None


def _renderers(stack: list[Any]) -> Iterator[Renderer]:
    for layer in stack:
        render = _attribute(layer, "render")
        # RLlib's PettingZoo wrappers pass on an argument that PettingZoo does not take.
        if render and "PettingZooEnv.render" not in getattr(render, "__qualname__", ""):
            takes_mode = "mode" in inspect.signature(render).parameters
            yield partial(render, mode="rgb_array") if takes_mode else render


def color_as_rgb(color: Any) -> list[int] | None:
    """Convert a colour's name, or its channels in any form that `as_rgb` takes, to bytes."""
    if isinstance(color, str):
        color = ImageColor.getrgb(color)
    if color is None or len(color) < 3:
        return None
    return list(as_rgb([[list(color)[:3]]])[0, 0].tolist())


def as_rgb(picture: Any) -> Array:
    """[H, W, 3] uint8 from grey, RGB or RGBA, in 0 to 255 or, as floats, in 0 to 1."""
    pixels = np.asarray(picture)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise UserError(
            f"The env's picture has shape {pixels.shape}. Return [height, width, 3] from "
            "map_to_colors() or render()."
        )
    pixels = pixels[..., :3] if pixels.shape[2] > 1 else pixels.repeat(3, axis=2)
    if pixels.dtype == np.uint8:
        return pixels.copy()
    if pixels.dtype.kind in "fb" and pixels.max() <= 1:
        pixels = pixels * 255.0
    return np.asarray(np.rint(pixels.clip(0, 255)), np.uint8)
