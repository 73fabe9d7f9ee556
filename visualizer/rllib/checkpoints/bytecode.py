"""Tell whether pickled bytecode was compiled for this Python.

A pickle does not record its Python, and another version's bytecode can crash the interpreter or,
worse, compute something else. The instructions themselves give it away: each version has its own
numbering, and its own amount of cache space after each instruction.
"""

import dis
import opcode
import re
import sys
from collections.abc import Sequence
from typing import Any

_CODE_ARGUMENTS = 18  # since Python 3.11
_BYTECODE = 6


def is_native(code_arguments: Sequence[Any]) -> bool:
    """Tell whether this Python compiled some code, from the arguments for `types.CodeType`."""
    if len(code_arguments) != _CODE_ARGUMENTS or not isinstance(code_arguments[_BYTECODE], bytes):
        return False
    code = code_arguments[_BYTECODE]
    starts, jumps, position, extension = set(), [], 0, 0
    while position < len(code):
        name, argument = dis.opname[code[position]], code[position + 1] | extension
        end = position + 2 + 2 * _cache_entries(code[position])
        if name not in dis.opmap or name in ("CACHE", "RESERVED") or any(code[position + 2 : end]):
            return False
        if code[position] in dis.hasjrel:
            jumps.append(end + 2 * (-argument if "BACKWARD" in name else argument))
        starts.add(position)
        position, extension = end, argument << 8 if name == "EXTENDED_ARG" else 0
    resumes = any(code[start] == dis.opmap["RESUME"] for start in starts)
    return resumes and position == len(code) and starts.issuperset(jumps)


def python_of(code_arguments: Sequence[Any]) -> str:
    """Name the Python that compiled some code.

    The name is exact if the code's file path shows it.
    """
    for text in (each for each in code_arguments if isinstance(each, str)):
        if match := re.search(r"python(\d\.\d+)[/\\]", text):
            return match[1]
    if is_native(code_arguments):
        return f"{sys.version_info.major}.{sys.version_info.minor}"
    if len(code_arguments) >= _CODE_ARGUMENTS:
        return "3.11 or later, and not this one"
    return "3.8 to 3.10" if len(code_arguments) == 16 else "3.7 or earlier"


def _cache_entries(operation: int) -> int:
    table = opcode._inline_cache_entries  # type: ignore[attr-defined]
    return int(table.get(dis.opname[operation], 0) if isinstance(table, dict) else table[operation])
