"""Numbers for people to read."""

import math


def short(value: float) -> str:
    """About four significant digits, and a dash where undefined."""
    if math.isnan(value):
        return "-"
    size = abs(value)
    if size >= 1e7 or 1e-9 < size < 1e-3:
        return f"{value:.2e}"
    text = f"{value:.{3 if size < 1 else 2 if size < 100 else 1}f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def interval(low: float, high: float) -> str:
    """Write an interval as "low to high", or a dash where undefined."""
    return "-" if math.isnan(low) else f"{short(low)} to {short(high)}"
