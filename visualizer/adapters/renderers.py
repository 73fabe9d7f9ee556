"""Get a picture out of an env, in whichever way it offers one."""

import inspect
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from traceback import format_exc
from typing import Any, Callable

import numpy as np

from .env_layers import declared, layers

Renderer = Callable[[], Any]
_SURFACE_NAMES = ("screen", "window", "canvas", "display", "surface", "surf")


def silence_pygame() -> None:
    """Keep pygame from printing its greeting, and from looking for a sound card."""
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def set_rgb_render_mode(stack: "list[Any]") -> None:
    """Set the render mode in which `render()` returns a picture.

    Training usually leaves it unset.
    """
    is_offered = False  # An outer layer may offer the mode for an inner game that has no metadata.
    for layer in stack:
        metadata = declared([layer], "metadata")
        modes = metadata.get("render_modes", ()) if isinstance(metadata, Mapping) else ()
        inherits = is_offered and not modes and "render_mode" in getattr(layer, "__dict__", ())
        is_offered = "rgb_array" in modes or inherits
        if is_offered and declared([layer], "render_mode") != "rgb_array":
            # On a wrapper the attribute is read-only, and shows that of the inner env.
            with suppress(AttributeError):
                layer.render_mode = "rgb_array"
        # RLlib's make_multi_agent joins the pictures of several envs.
        parts = declared([layer], "envs")
        if isinstance(parts, list):
            for part in parts:
                set_rgb_render_mode(layers(part))


def find_renderer(stack: "list[Any]", *, warns: bool = True) -> "tuple[Renderer | None, Any]":
    """Return the first way of getting a picture that works, and the picture that it gave."""
    stack = layers(stack[0])  # A reset may have made a new inner game.
    set_rgb_render_mode(stack)
    maps = (declared(stack, name) for name in ("map_to_colors", "full_map_to_colors"))
    found = _first_that_works(filter(None, maps))
    if found:
        return found
    try:
        return _first_that_works(_renderers(stack)) or (None, None)
    except Exception:  # Many render methods need a screen or a package that training did not need.
        if warns:
            warnings.warn(f"The env's render() gives no picture.\n{format_exc()}", stacklevel=2)
        return None, None


def _first_that_works(renderers: "Iterable[Renderer]") -> "tuple[Renderer, Any] | None":
    for renderer in renderers:
        with suppress(NotImplementedError):
            picture = renderer()
            if np.ndim(picture) >= 2:
                return renderer, picture
    return None


def _renderers(stack: "list[Any]") -> "Iterator[Renderer]":
    renders = []
    for layer in stack:
        render = declared([layer], "render")
        # RLlib's PettingZoo wrappers pass on an argument that PettingZoo does not take.
        if render and "PettingZooEnv.render" not in getattr(render, "__qualname__", ""):
            takes_mode = "mode" in inspect.signature(render).parameters
            renders.append(partial(render, mode="rgb_array") if takes_mode else render)
    yield from renders
    if "pygame" in sys.modules:
        yield from (partial(_drawn_with_pygame, render, stack) for render in renders)


def _drawn_with_pygame(render: Renderer, stack: "list[Any]") -> Any:
    """Return the pygame surface that `render` returns, or one that the env or its viewer holds."""
    pygame, returned = sys.modules["pygame"], render()
    owners = [*stack, declared(stack, "viewer", "renderer")]
    held = [declared([owner], name) for name in _SURFACE_NAMES for owner in owners]
    surface = next((each for each in [returned, *held] if isinstance(each, pygame.Surface)), None)
    return None if surface is None else pygame.surfarray.array3d(surface).swapaxes(0, 1)
