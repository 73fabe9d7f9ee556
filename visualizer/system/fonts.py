"""Find a font for each letter. matplotlib's own font covers many scripts, but not Chinese."""

import importlib.util
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import ImageFont


@cache
def usual_font(bold: bool = False, *, fixed_width: bool = False) -> str:
    """Return the file of matplotlib's own font, without importing matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    fonts = Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf"
    return str(fonts / f"DejaVuSans{'Mono' * fixed_width}{'-Bold' * bold}.ttf")


@cache
def fixed_width_font_for(letter: str, bold: bool) -> str:
    """Return the font for one letter of fixed-width text."""
    fixed = usual_font(bold, fixed_width=True)
    return fixed if letter.isascii() or _has(fixed, letter) else font_for(letter) or usual_font()


@cache
def face(path: str, size: int) -> ImageFont.FreeTypeFont:
    """Return a font at a size in pixels."""
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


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
