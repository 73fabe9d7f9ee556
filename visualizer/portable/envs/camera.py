"""Get a drawing out of an env, in whichever way it offers one. A drawing is pixels or text."""

import inspect
import io
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from numbers import Number
from traceback import format_exc
from typing import Any, Callable

import numpy as np

from ..patching import find, replaced
from .figures import Figures, figure_of, figure_pixels
from .layers import declared, layers

Renderer = Callable[[], Any]
# A mode is tried only if those before it give nothing. The last one may open a window.
_MODES = ("rgb_array", "rgb_array_list", "ansi", "text", "ascii", "human")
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


def as_drawing(value: Any) -> Any:
    """Return what `render()` gave as pixels or as text, or None if it is neither."""
    if isinstance(value, np.ndarray):
        return _array_as_drawing(value)
    if value is None or isinstance(value, (Number, np.generic, Mapping)):
        return value if isinstance(value, str) else None
    if isinstance(value, (list, tuple)):
        return _sequence_as_drawing(value)
    if hasattr(value, "getvalue"):  # gym's mode "ansi" gives a StringIO.
        value = value.getvalue()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    pixels = _object_pixels(value)
    if pixels is not None:
        return pixels
    has_own_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    return str(value) if has_own_text else None


def held_drawing(stack: "list[Any]") -> Any:
    """Return the pixels of a pygame surface or a figure that the env or its viewer holds."""
    owners = [*stack, declared(stack, "viewer", "renderer")]
    pixels = map(_library_pixels, _attributes(owners))
    return next((each for each in pixels if each is not None), None)


def _attributes(owners: "list[Any]") -> "Iterator[Any]":
    yield from (declared([owner], name) for name in _SURFACE_NAMES for owner in owners)
    for owner in owners:
        yield from filter(figure_of, list(getattr(owner, "__dict__", {}).values()))


def _library_pixels(value: Any) -> Any:
    pygame, figure = sys.modules.get("pygame"), figure_of(value)
    if pygame and isinstance(value, pygame.Surface):
        return pygame.surfarray.array3d(value).swapaxes(0, 1)
    return None if figure is None else figure_pixels(figure)


def _object_pixels(value: Any) -> Any:
    if hasattr(value, "convert") and hasattr(value, "getbands"):  # an image of Pillow
        return np.asarray(value.convert("RGBA"))
    if hasattr(value, "__array__"):
        return _array_as_drawing(np.asarray(value.detach() if hasattr(value, "detach") else value))
    return _library_pixels(value)


def _array_as_drawing(array: Any) -> Any:
    if array.dtype.kind in "US":
        return "\n".join(
            " ".join(map(str, np.ravel(row))) for row in np.atleast_1d(array.astype(str))
        )
    if array.dtype.kind == "O":
        return as_drawing(array.tolist())
    if array.ndim == 4:  # These are the frames since the last call.
        return array[-1] if len(array) else None
    return array if array.ndim >= 2 else None


def _sequence_as_drawing(parts: Any) -> Any:
    """Tell the lines of a text, and the rows of one picture, from a list of frames."""
    if not parts:
        return None
    if all(isinstance(each, str) for each in parts):
        return parts[-1] if all("\n" in each.strip() for each in parts) else "\n".join(parts)
    if figure_of(parts[0]):  # as from plt.subplots()
        return as_drawing(parts[0])
    last = parts[-1]
    if not isinstance(last, (list, tuple, np.ndarray)):
        return as_drawing(last)
    shape = np.shape(last)
    is_row = len(shape) == 1 or (len(shape) == 2 and shape[1] in (1, 3, 4))
    return _array_as_drawing(np.asarray(parts if is_row else last))
