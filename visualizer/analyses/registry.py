"""The list of analyses. A line here gives a package its command, and lets `open` read results."""

from importlib import import_module

from visualizer.analyses.command import Command

ANALYSES = [
    "rollout",
    "evaluate",
    "explain",
    "shapley",
    "sweep",
    "crossplay",
    "schelling",
]


def command_named(name: str) -> Command:
    """Return the declaration of one of `ANALYSES`."""
    command: Command = import_module(f"{__package__}.{name}").COMMAND
    return command
