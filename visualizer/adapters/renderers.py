"""Get a picture out of an env, in whichever way it offers one."""

import inspect
import io
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from traceback import format_exc
from typing import Any, Callable

from ..system.patching import find, replaced
from .drawings import as_drawing, held_drawing
from .env_layers import declared, layers
from .figures import Figures

Renderer = Callable[[], Any]
# A mode is tried only if those before it give nothing. The last one may open a window.
_MODES = ("rgb_array", "rgb_array_list", "ansi", "text", "ascii", "human")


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
        modes = _offered_modes(layer)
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


class Camera:
    """Takes the drawings of one episode, in the first way that works for its env."""

    def __init__(self, env: Any, figures: Figures) -> None:
        self._env, self._figures = env, figures
        self._renderer: Renderer | None = None

    def drawing(self, *, is_at_reset: bool) -> Any:
        """Return the env's pixels or its text, or None if it shows nothing."""
        if self._renderer:
            return self._renderer()
        renderer, drawing = self._find(warns=not is_at_reset)
        # Some envs can draw only once they have stepped, so they are asked again.
        self._renderer = renderer if renderer or is_at_reset else lambda: None
        return drawing

    def _find(self, *, warns: bool) -> "tuple[Renderer | None, Any]":
        stack = layers(self._env)  # A reset may have made a new inner game.
        set_rgb_render_mode(stack)
        for name in ("map_to_colors", "full_map_to_colors"):
            method = declared(stack, name)
            with suppress(NotImplementedError):
                drawing = as_drawing(method()) if method else None
                if drawing is not None:
                    return partial(_converted, method), drawing
        if not any("rgb_array" in _offered_modes(layer) for layer in stack) and _can_render(stack):
            find("matplotlib.pyplot")  # If render() were the first to import it, it could pause.
        failures: list[tuple[Exception, str]] = []
        for mode in _MODES:
            found = list(self._working(stack, mode, failures))
            if found:
                if failures:
                    warnings.warn(
                        f"The env's render() raised {failures[0][0]!r}, so the picture comes from "
                        "an env inside it, or from another render mode.",
                        stacklevel=2,
                    )
                return found[0] if isinstance(found[-1][1], str) else found[-1]
        if warns and failures:
            warnings.warn(f"The env's render() gives no picture.\n{failures[0][1]}", stacklevel=2)
        return None, None

    def _working(
        self, stack: "list[Any]", mode: str, failures: "list[tuple[Exception, str]]"
    ) -> "Iterator[tuple[Renderer, Any]]":
        """Yield each layer's renderer that works in a mode, up to the first that gives pixels."""
        for render in _renders(stack, mode):
            renderer = partial(self._watch, render, stack)
            try:
                drawing = renderer()
            except NotImplementedError:
                continue
            except Exception as error:  # It may need a screen or a package that training did not.
                failures.append((error, format_exc()))
                continue
            if drawing is not None:
                yield renderer, drawing
                if not isinstance(drawing, str):
                    return

    def _watch(self, render: Renderer, stack: "list[Any]") -> Any:
        """Call `render`, and return the pixels or the text that it returns, draws or prints."""
        with self._figures.in_use(), redirect_stdout(io.StringIO()) as printed:
            returned = as_drawing(render())
            pixels = None if isinstance(returned, str) else returned
            for look in (self._figures.picture, partial(held_drawing, stack)):
                pixels = look() if pixels is None else pixels
        if pixels is not None:
            print(printed.getvalue(), end="")
            return pixels
        return next(
            (text for text in (returned, printed.getvalue()) if text and text.strip()), None
        )


def _converted(method: Renderer) -> Any:
    return as_drawing(method())


def _offered_modes(layer: Any) -> Any:
    metadata = declared([layer], "metadata")
    if not isinstance(metadata, Mapping):
        return ()
    return metadata.get("render_modes") or metadata.get("render.modes") or ()


def _can_render(stack: "list[Any]") -> bool:
    """Tell whether any layer has a `render` besides those of gymnasium's and RLlib's bases."""
    homes = (getattr(declared([layer], "render"), "__module__", "ray") for layer in stack)
    return any(str(home).partition(".")[0] not in ("ray", "gymnasium", "gym") for home in homes)


def _renders(stack: "list[Any]", mode: str) -> "Iterator[Renderer]":
    """Yield a function for each layer that can be asked to render in `mode`."""
    is_offered = any(mode in _offered_modes(layer) for layer in stack)
    for layer in stack:
        render = declared([layer], "render")
        # RLlib's PettingZoo wrappers pass on an argument that PettingZoo does not take.
        if not callable(render) or "PettingZooEnv.render" in getattr(render, "__qualname__", ""):
            continue
        if "mode" in inspect.signature(render).parameters:
            if is_offered or mode in ("rgb_array", "human"):
                yield partial(render, mode=mode)
        elif mode == "rgb_array":
            yield render
        elif is_offered or (mode == "human" and not any(map(_offered_modes, stack))):
            yield partial(_render_in_mode, render, stack, mode)


def _render_in_mode(render: Renderer, stack: "list[Any]", mode: str) -> Any:
    """Set the mode for this call only, since in some modes an env draws by itself at each step."""
    with ExitStack() as modes:
        for layer in stack:
            # On a wrapper the attribute is read-only, and shows that of the inner env.
            is_own = not isinstance(getattr(type(layer), "render_mode", None), property)
            if is_own and hasattr(layer, "__dict__"):
                modes.enter_context(replaced(layer, render_mode=mode))
        return render()
