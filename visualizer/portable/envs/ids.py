"""Look a name up among the ids that gymnasium or gym knows."""

import re
import sys
from typing import Any

from ..patching import find
from ..scripts.placeholders import is_within


def gymnasium_id(name: str) -> str:
    """Return the id under which gymnasium, or else gym, knows this name, or an empty text.

    With no version, it stands for the latest. A module may stand before the name. If that module
    has a class or function of this name, an id that leads elsewhere is not meant.
    """
    ids = find("gymnasium.envs:registry", "gym.envs:registry")
    module, _, bare = name.rpartition(":")
    known = getattr(ids, "env_specs", ids or {})
    versions = [each for each in known if re.fullmatch(re.escape(bare) + r"-v\d+", each)]
    found = bare if bare in known else max(versions, key=lambda e: (len(e), e), default="")
    own = getattr(sys.modules.get(module), bare, None)
    return "" if found and callable(own) and not _leads_to(known[found], own, module) else found


def _leads_to(spec: Any, own: Any, module: str) -> bool:
    """Tell whether an id's env is made by `own`, or by anything else in its `module`."""
    maker = getattr(spec, "entry_point", None)
    if not isinstance(maker, str):
        return maker is own or is_within(str(getattr(maker, "__module__", "")), module)
    home, _, name = maker.partition(":")
    return getattr(sys.modules.get(home), name, None) is own or is_within(home, module)
