"""Find a font for each letter. matplotlib's own font covers many scripts, but not Chinese."""

import importlib.util
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def usual_font(bold: bool = False) -> str:
    """Return the file of matplotlib's own font, without importing matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    fonts = Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf"
    return str(fonts / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"))


@cache
def font_for(letter: str) -> str | None:
    """Return an installed font that has a letter which the usual font lacks, or None."""
    if letter.isascii() or letter in "·…±" or _has(usual_font(), letter):
        return None
    return next((path for path in _installed() if _has(path, letter)), None)


@cache
def _installed() -> list[str]:
    """Return the installed fonts, with the plain sans-serif fonts first."""
    from matplotlib.font_manager import findSystemFonts  # slow to import

    def rank(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        return (
            any(each in name for each in ("bold", "italic", "oblique", "serif")),
            "mono" in name,
            path,
        )

    usable = (
        each for each in findSystemFonts() if not any(w in each for w in ("LastResort", "Emoji"))
    )
    return sorted(usable, key=rank)


def _has(path: str, letter: str) -> bool:
    from matplotlib.font_manager import get_font  # slow to import

    with suppress(OSError, RuntimeError):  # Some fonts cannot be read or scaled.
        return bool(get_font(path).get_char_index(ord(letter)))
    return False
