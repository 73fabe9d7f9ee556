"""Format numbers and names for people to read."""

import math
import re
from typing import TYPE_CHECKING

from visualizer.options.references import brief

if TYPE_CHECKING:  # It imports NumPy, for which --help must not wait.
    from visualizer.episodes.data import Appearance


def short(value: float) -> str:
    """Write a number with about four significant digits, or a dash if it is undefined."""
    if math.isnan(value):
        return "-"
    size = abs(value)
    if size >= 1e7 or 0 < size < 1e-3:
        return f"{value:.2e}"
    text = f"{value:.{3 if size < 1 else 2 if size < 100 else 1}f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def rounded_alike(value: float, low: float, high: float) -> list[str]:
    """Write a value and its interval's ends to the same place: the second digit of its width."""
    width = high - low
    if not 1e-5 < width < 1e7:
        return [short(each) for each in (value, low, high)]
    places = max(1 - math.floor(math.log10(width / 2)), 0)
    return [f"{each:z.{places}f}" for each in (value, low, high)]


def shortened(name: str, most: int) -> str:
    """Shorten a name to `most` characters.

    Its end is kept, since that usually tells names apart.
    """
    name = brief(name)
    start = 0 if "/" in name else (most - 1) // 3
    return name if len(name) <= most else f"{name[:start]}…{name[len(name) - most + start + 1 :]}"


def action_name(text: str, appearance: "Appearance") -> str:
    """Return the env's name for an action that is given as JSON, or else that JSON, rounded."""
    names = dict(enumerate(appearance.action_names or (), appearance.first_action))
    if re.fullmatch(r"-?\d+", text):
        return names.get(int(text), text)
    return re.sub(r"-?\d+\.\d+(e[+-]?\d+)?", lambda match: short(float(match[0])), text)


def measure_name(measure: str) -> str:
    """Write a metric's name in words.

    A name with a colon holds the user's ids, and is unchanged.
    """
    return measure if ":" in measure else measure.replace("_", " ")


def with_interval(value: float, low: float, high: float) -> str:
    """Write an estimate as "value (low to high)", or as the value alone if it has no interval."""
    return short(value) + ("" if math.isnan(low) else f" ({interval(low, high)})")


def estimate_text(value: float, low: float, high: float) -> str:
    """Write an estimate for a sentence, as in "12.3 (95%: 8.1 to 16.5)"."""
    text, *ends = rounded_alike(value, low, high)
    return text if not low < high else f"{text} (95%: {ends[0]} to {ends[1]})"


def interval(low: float, high: float) -> str:
    """Write an interval as "low to high", or a dash where undefined."""
    return "-" if math.isnan(low) else f"{short(low)} to {short(high)}"
