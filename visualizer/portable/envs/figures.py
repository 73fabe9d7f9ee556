"""Let an env draw with pyplot, unseen and without waiting, and take its figure as a picture."""

import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..patching import replaced

_MOST_FIGURES = 4  # An env may open a new figure for each step, and never close one.
_WITHOUT_EFFECT = ("draw", "draw_if_interactive", "ioff", "waitforbuttonpress")


class Figures:
    """The pyplot figures of one copy of an env, which neither other copies nor the user see."""

    def __init__(self) -> None:
        self._managers: OrderedDict[Any, Any] = OrderedDict()
        self._shown: Any = None
        self._is_interactive = False

    @contextmanager
    def in_use(self) -> "Iterator[None]":
        """Make these pyplot's only figures for the length of a block, if pyplot is imported."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        with ExitStack() as stack:
            if pyplot:
                self._take_over(pyplot, stack)
            yield

    def picture(self) -> Any:
        """Return the figure shown since the last call, or else the current figure, or None."""
        if self._shown is None:
            self._capture()
        shown, self._shown = self._shown, None
        while len(self._managers) > _MOST_FIGURES:
            self._managers.popitem(last=False)
        return shown

    def _take_over(self, pyplot: Any, stack: ExitStack) -> None:
        from matplotlib._pylab_helpers import Gcf
        from matplotlib.backend_bases import FigureCanvasBase

        self._shown = None
        self._is_interactive = self._is_interactive or pyplot.isinteractive()
        # In interactive mode, matplotlib would draw after every command.
        stack.callback(pyplot.rcParams.__setitem__, "interactive", pyplot.isinteractive())
        pyplot.rcParams["interactive"] = False
        functions = dict.fromkeys(_WITHOUT_EFFECT, _do_nothing)
        functions.update(new_figure_manager=_unseen_manager, ion=self._turn_interactive)
        functions.update(show=self._show, pause=self._capture)
        functions.update(close=partial(self._close, pyplot.close))
        stack.enter_context(replaced(pyplot, **functions))
        stack.enter_context(replaced(Gcf, figs=self._managers))
        stack.enter_context(replaced(pyplot.Figure, show=_do_nothing))
        # This is where `pause` waits, if the env imported it by name.
        stack.enter_context(replaced(FigureCanvasBase, start_event_loop=_do_nothing))

    def _turn_interactive(self, *_: Any, **__: Any) -> Any:
        self._is_interactive = True

    def _show(self, *_: Any, block: Any = None, **__: Any) -> Any:
        self._capture()
        if block or (block is None and not self._is_interactive):
            self._managers.clear()  # A viewer would have closed the windows.

    def _close(self, close: Any, *arguments: Any, **keywords: Any) -> Any:
        self._capture()
        close(*arguments, **keywords)

    def _capture(self, *_: Any, **__: Any) -> Any:
        figures = [each.canvas.figure for each in self._managers.values()]
        drawn = [each for each in figures if each.axes or each.images or each.texts]
        if drawn and (self._shown is None or drawn[-1].stale):
            self._shown = figure_pixels(drawn[-1])


def figure_of(value: Any) -> Any:
    """Return `value` if it is a matplotlib figure, or the figure that it is a part of, or None."""
    module = sys.modules.get("matplotlib.figure")
    if module and isinstance(value, sys.modules["matplotlib.artist"].Artist):
        return value if isinstance(value, module.Figure) else value.figure
    return None


def figure_pixels(figure: Any) -> Any:
    """Draw a figure, whatever its backend, and return RGBA pixels."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    own = figure.canvas
    canvas: Any = own if type(own) is FigureCanvasAgg else FigureCanvasAgg(figure)
    try:
        content, (width, height) = canvas.print_to_buffer()
    finally:
        figure.set_canvas(own)
    return np.frombuffer(content, np.uint8).reshape(height, width, 4)


def _unseen_manager(number: Any, *arguments: Any, **keywords: Any) -> Any:
    from matplotlib.backend_bases import FigureManagerBase
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = keywords.pop("FigureClass", Figure)(*arguments, **keywords)
    return FigureManagerBase(FigureCanvasAgg(figure), number)


def _do_nothing(*_: Any, **__: Any) -> Any:
    pass
