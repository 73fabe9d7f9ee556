"""What was played and how, in words, from the run.json of any release."""

import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from visualizer.errors import listed
from visualizer.options.references import brief, without_shared_folder
from visualizer.render.numbers import shortened
from visualizer.render.summary import interventions

_TITLES = {
    "rollout": "Episodes",
    "evaluate": "Evaluation",
    "shapley": "Contributions",
    "sweep": "Progress over training",
    "crossplay": "Cross-play",
    "schelling": "Schelling diagram",
    "explain": "Explanation",
}


def title_of(info: Mapping[str, Any]) -> str:
    """Return a heading for a result."""
    return f"{_TITLES.get(info['command'], info['command'])} in {info.get('env', 'an env')}"


def facts_of(info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return pairs of a name and a text. A text is empty where there is nothing to say."""
    settings, seeds = info.get("settings", {}), info.get("seeds", ())
    episodes = f"{len(seeds):,}, with seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else ""
    changes = interventions(settings)
    has_stand_ins = settings.get("absent") or info["command"] == "shapley"
    return [
        ("Env", ", ".join(filter(None, [info.get("env"), info.get("env_variant")]))),
        ("Env config", _settings(info.get("env_config"))),
        ("Varied settings", _settings(settings.get("env_grid"))),
        ("Reset options", _settings(settings.get("reset_options"))),
        ("Policies", _policies(info)),
        ("Seats", _settings(settings.get("policy_map"))),
        ("Focal agents", ", ".join(settings.get("focal", ()))),
        ("Episodes", episodes or "".join(f"1, with seed {seed}" for seed in seeds)),
        ("Step limit", str(settings.get("horizon") or "")),
        ("Actions", info.get("mode", "")),
        ("Changes", ", ".join(changes)),
        ("Stand-ins", settings.get("stand_in", "") if has_stand_ins else ""),
        ("Versions", ", ".join(map(" ".join, info.get("versions", {}).items()))),
    ]


def _settings(values: Mapping[str, Any] | None) -> str:
    given = ((key, value) for key, value in (values or {}).items() if value is not None)
    texts = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in given)
    return listed([text if "/" in text else shortened(text, 200) for text in texts])


def _policies(info: Mapping[str, Any]) -> str:
    entrants, references = info.get("settings", {}).get("entrants"), info.get("references", {})
    if entrants:
        pairs = zip(without_shared_folder(entrants), map(references.get, entrants), strict=True)
        named = [(name, _origin(found or {})) for name, found in pairs]
    elif checkpoint := info.get("checkpoint"):
        path = PurePosixPath(checkpoint.get("path", ""))
        trial = next((e for e in reversed(path.parts) if not e.startswith("checkpoint")), "")
        named = [(brief(trial), _origin(checkpoint))]
    else:
        names = [*info.get("trials", ()), *references] or ["random play"] * (
            info.get("mode") == "random"
        )
        named = [(name, "") for name in without_shared_folder(names)]
    origins = dict.fromkeys(origin for _, origin in named)
    groups = ((listed([name for name, own in named if own == each]), each) for each in origins)
    return "; ".join(f"{names} ({origin})" if origin else names for names, origin in groups)


def _origin(checkpoint: Mapping[str, Any]) -> str:
    words = {"algorithm": "{}", "number": "checkpoint {}", "ray_version": "Ray {}"}
    known = (key for key in words if checkpoint.get(key) not in (None, ""))
    return ", ".join(words[key].format(checkpoint[key]) for key in known)
