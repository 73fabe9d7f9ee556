"""References to the policies of a checkpoint, as text: RESULT[@CHECKPOINT][::POLICY]."""

import os
import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple, Self, TypeVar

from visualizer.system.secrets import Cleaner, without_home

Given = TypeVar("Given")
BUNDLED_RUNS = ("demo", "demo-restrained")
REFERENCE_HELP = (
    "`RESULT[@CHECKPOINT][::POLICY]`, a function of yours as `MODULE:NAME` or `FILE.py:NAME`, "
    "`random`, `idle`, or `constant:ACTION` with the action as JSON or `*`."
)
_PARTS = re.compile(r"(.*?)(?:@(\d+|last|best|all))?(?:::(.+))?", re.DOTALL)
_FOLDERS = re.compile(
    r"""(?<![^\s='"(\[,;])(?:file:/+(?:[A-Za-z]:|~)?|[A-Za-z]:(?=[/\\])|~(?=[/\\])|(?=/|\\\\))"""
    r"""[/\\]*(?:[^/\\'"·]*[^/\\'"·\s][/\\]+)+"""
)
_full_addresses: dict[str, str] = {}  # by the same address without its secrets
_TUNE_TRIAL = re.compile(
    r"[^/\s]*_[0-9a-f]{5}_\d{5}_(\d+)_?([^/\s]*?)_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d"
)


class Reference(NamedTuple):
    """The parts of a reference. Each is empty where it was left out."""

    result: str = ""
    checkpoint: str = ""
    policy: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split `text` into its parts, unless the whole of it is an existing path."""
        match = _PARTS.fullmatch(text)
        return cls(*match.groups("")) if match and not _exists(text) else cls(text)

    @property
    def is_found(self) -> bool:
        """Whether its RESULT is left out, is an existing path or a bundled run, or is a URI."""
        result = self.result
        return result in ("", *BUNDLED_RUNS) or "://" in result or _exists(result)

    def __str__(self) -> str:
        checkpoint = self.checkpoint and f"@{self.checkpoint}"
        return f"{self.result}{checkpoint}{self.policy and f'::{self.policy}'}"


def set_secrets_aside(given: Given) -> Given | str:
    """Return a reference without the secrets of its address. Only `with_secrets` gives them back.

    This is done as a reference comes in, so that no label, table or message can hold them.
    """
    if not (isinstance(given, str) and "://" in given):
        return given
    reference = Reference.parse(given)
    plain = Cleaner().label(reference.result)
    if plain != reference.result:
        _full_addresses[plain] = reference.result
    return str(reference._replace(result=plain))


def with_secrets(address: str) -> str:
    """Return an address as the user gave it."""
    return _full_addresses.get(address, address)


@lru_cache(4096)
def names_policy(name: str, played: str) -> bool:
    """Tell whether `name` means the policy that the tables call `played`.

    The tables call a policy of another run RESULT@CHECKPOINT::POLICY, and `name` may leave out any
    of those parts.
    """
    name = Cleaner().label(name) if "://" in name else name
    wanted, whole = Reference.parse(name), Reference.parse(played)
    if name == played or not whole.policy:
        return name == played
    if not wanted.checkpoint.isdecimal():
        wanted = wanted._replace(checkpoint="")
    return all(part in ("", other) for part, other in zip(wanted, whole, strict=True))


def split_rule(text: str) -> tuple[str, str]:
    """Split GLOB=REFERENCE at the right "=", since Tune's folders and agent ids may contain one."""
    for place in (match.start() for match in re.finditer("=", text)):
        rest = text[place + 1 :]
        if Reference.parse(rest).is_found or os.sep in rest.partition("=")[0]:
            return text[:place], rest
    pattern, _, reference = text.rpartition("=")
    return pattern, reference


def without_shared_folder(labels: list[str]) -> list[str]:
    """Shorten references for display, by dropping their common folder and applying `brief`."""
    folders = zip(*(label.split("/")[:-1] for label in labels if "/" in label), strict=False)
    shared = "".join(f"{names[0]}/" for names in takewhile(lambda n: len(set(n)) == 1, folders))
    short = [label.removeprefix(shared) for label in labels]
    # An absolute path keeps only as many of its folders as tell it from the others.
    depths = range(1, max((label.count("/") for label in labels), default=0) + 2)
    ends = (
        [
            _last_parts(end, depth) if label.startswith("/") else end
            for label, end in zip(labels, short, strict=True)
        ]
        for depth in depths
    )
    choices = (choice for each in ends for choice in (list(map(brief, each)), each))
    count = len(set(labels))
    given = list(map(bool, labels))
    return next(
        (c for c in choices if list(map(bool, c)) == given and len(set(c)) == count), labels
    )


def _last_parts(path: str, count: int) -> str:
    return "/".join(path.lstrip("/").split("/")[-count:])


def without_folders(text: str) -> str:
    """Prepare a text for a file that may be shared: no secret, and of a path only its last part."""
    return _FOLDERS.sub("", without_home(Cleaner().label(text)))


def brief(text: str) -> str:
    """Shorten the name of a Tune trial to its number and settings.

    The remainder of the name does not help a reader to tell the trials apart.
    """
    return _TUNE_TRIAL.sub(lambda match: f"trial {match[1]} {match[2]}".strip(), text)


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111  These never raise.
