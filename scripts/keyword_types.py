"""Write visualizer/api/keyword_types.py from the declared options. Run this when they change."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import visualizer

FILE = Path(visualizer.__file__).parent / "api/keyword_types.py"
HEAD = '''"""The keywords of the API's functions, for editors and type checkers.

scripts/keyword_types.py writes this file from the declared options. Do not edit it by hand.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from visualizer.episodes.data import EpisodeTotals
'''


def keyword_sets() -> Iterator[tuple[str, set[str]]]:
    """Yield the name of each TypedDict that a public function unpacks, with its lines."""
    functions = [getattr(visualizer, name) for name in visualizer.__all__]
    for function in filter(inspect.isfunction, [*functions, *vars(visualizer.Run).values()]):
        if match := re.search(r"types\.(\w+)", str(function.__annotations__.get("keywords"))):
            parameters = inspect.signature(function).parameters.values()
            keywords = (each for each in parameters if each.kind == each.KEYWORD_ONLY)
            yield match[1], {f"{each.name}: {as_source(each.annotation)}" for each in keywords}


def as_source(annotation: object) -> str:
    """Write a type as the file's imports name it."""
    text = inspect.formatannotation(annotation)
    text = re.sub(r"collections\.abc\.|pathlib\.(_local\.)?|typing\.", "", text)
    text = re.sub(r"(ForwardRef\()?'EpisodeTotals'\)?", "EpisodeTotals", text)
    if union := re.fullmatch(r"Union\[(.*)\]", text):
        text = re.sub(r", (?![^\[]*\])", " | ", union[1])
    return text.replace("NoneType", "None").replace("'", '"')


def source() -> str:
    """Return the text of the file. Each class derives from the earlier ones that it contains."""
    text, written = HEAD, dict[str, set[str]]()
    for name, lines in sorted(keyword_sets(), key=lambda each: (len(each[1]), each[0])):
        inside = {base: own for base, own in written.items() if own <= lines}
        bases = [base for base, own in inside.items() if not any(own < e for e in inside.values())]
        new = sorted(lines.difference(*inside.values())) or ["pass"]
        text += f"\n\nclass {name}({', '.join(bases or ['TypedDict'])}, total=False):\n"
        text += "".join(f"    {line}\n" for line in new)
        written[name] = lines
    return text


if __name__ == "__main__":
    FILE.write_text(source())
