"""How an option is declared, checked, read from text and stored."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from visualizer.errors import Flag, UserError, check_at_least, check_choice, check_whole
from visualizer.options.references import split_rule


class TextForm(NamedTuple):
    """How the command line writes a value whose Python type it cannot read by itself."""

    type: Any  # the type that the command line reads
    parse: Callable[[str, Any], Any]  # takes the flag and the value that was read
    hint: str = ""  # added to the flag's help


@dataclass(frozen=True)
class Option:
    """The declaration of one option. The function `option` describes the fields."""

    default: Any
    help: str
    setting: str | None
    alias: str | None = None
    group: str | None = None
    least: int | None = None
    most: int | None = None
    text: TextForm | None = None
    python_only: bool = False
    accepts: Any = None
    name: str = ""
    type: Any = None

    @property
    def flag(self) -> str:
        """The option as the command line names it."""
        return Flag(self.name).flag

    def checked(self, value: Any) -> Any:
        """Return `value` in its usual form, or refuse it."""
        kind, label = get_origin(self.type), Flag(self.name).name
        if kind is Sequence:
            is_one = isinstance(value, str | int | float | Path) or callable(value)
            values = [value] if is_one else () if value is None else value
            values = tuple(map(str, values) if get_args(self.type) == (str,) else values)
            for each in values if get_args(self.type) == (int,) else ():
                check_whole(label, each)
            return values
        if Path in get_args(self.type) and isinstance(value, str | os.PathLike):
            # It is made absolute because an env may change the working directory.
            return Path(value).expanduser().absolute()
        if kind is Literal:
            check_choice(label, value, get_args(self.type))
        if self.least is not None:
            check_at_least(label, value, self.least)
        elif self.type == int | None:
            check_whole(label, value)
        if self.most is not None and value is not None and value > self.most:
            raise UserError(f"{label} is {value:,}. The limit is {self.most:,}.")
        return value


def option(
    default: Any,
    help: str,
    *,
    alias: str | None = None,
    group: str | None = None,
    least: int | None = None,
    most: int | None = None,
    text: TextForm | None = None,
    setting: str | EllipsisType | None = ...,
    python_only: bool = False,
    accepts: Any = None,
) -> Any:
    """Declare a field of an `Options` class.

    Args:
        default: The value when the option is not given.
        help: One or two sentences, for `--help` and for docstrings.
        alias: A second flag.
        group: The section of `--help`, if it is not that of the class.
        least: The smallest whole number allowed.
        most: The largest number allowed.
        text: How the command line writes the value, where its type does not say.
        setting: Its key among the settings in run.json, which `--resume` compares. The default is
            the field's name, and a dot makes a nested key. Pass None if the results do not depend
            on the option.
        python_only: Whether the command line has no flag for it.
        accepts: The type that callers in Python may pass, if it is wider than the field's.
    """
    key = "" if setting is ... else setting
    details = alias, group, least, most, text, python_only, accepts
    return _as_field(Option(default, help, key, *details))


def _as_field(declared: Option) -> Any:
    return field(default=declared.default, metadata={"option": declared})


@dataclass(frozen=True)
class Options:
    """A group of options, each checked when the group is made."""

    def __init_subclass__(
        cls, group: str | None = None, defaults: Mapping[str, Any] | None = None
    ) -> None:
        """`group` names the section of `--help`, and `defaults` overrides inherited defaults."""
        for name, default in (defaults or {}).items():
            inherited = next(each for each in cls.declared() if each.name == name)
            cls.__annotations__[name] = inherited.type
            setattr(cls, name, _as_field(replace(inherited, default=default)))
        for name, hint in cls.__annotations__.items():
            if not isinstance(vars(cls)[name], Field):  # It is a class variable.
                continue
            given = vars(cls)[name].metadata["option"]
            complete = replace(
                given,
                name=name,
                type=hint,
                group=given.group or group,
                setting=name if given.setting == "" else given.setting,
            )
            setattr(cls, name, _as_field(complete))

    def __post_init__(self) -> None:
        for each in self.declared():
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    @classmethod
    def declared(cls) -> list[Option]:
        """Return the declaration of each option in this group."""
        return [each.metadata["option"] for each in fields(cls) if each.metadata]

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `keywords` that belong to this group."""
        return {each.name: keywords[each.name] for each in fields(cls) if each.name in keywords}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Read the options back from the settings of a run.json."""
        values = {}
        for each in cls.declared():
            section, _, key = (each.setting or "").rpartition(".")
            if key in (place := settings.get(section, {}) if section else settings):
                values[each.name] = place[key]
        return cls(**values)

    def settings(self) -> dict[str, Any]:
        """Return the options that results depend on, as run.json stores them."""
        settings: dict[str, Any] = {}
        for each in self.declared():
            if each.setting:
                section, _, key = each.setting.rpartition(".")
                place = settings.setdefault(section, {}) if section else settings
                value = getattr(self, each.name)
                is_mapping = any(get_origin(kind) is Mapping for kind in get_args(each.type))
                place[key] = as_json(value or {} if is_mapping else value)
        return settings


def declared_in(groups: Sequence[type[Options]], without: Collection[str]) -> dict[str, Option]:
    """Return the options of these groups by name. If two have the same name, the later one wins."""
    declared = (each for group in groups for each in group.declared())
    return {each.name: each for each in declared if each.name not in without}


def as_json(value: Any) -> Any:
    """Convert any config value to JSON data that is the same in every process."""
    if isinstance(value, Mapping):
        return {str(key): as_json(part) for key, part in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(as_json, value), key=str)
    if isinstance(value, list | tuple):
        return [as_json(part) for part in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return as_json(value.tolist())
    is_finite = isinstance(value, float) and math.isfinite(value)
    if is_finite or isinstance(value, str | int | None):
        return value
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def as_text(kind: Any) -> TextForm:
    """Return the form of a value that the command line takes as a plain `kind`."""
    return TextForm(kind, lambda _, value: value)


def _parse_json(flag: str, text: str, example: str = "4 or '[0.0, 0.0]'") -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise UserError(
            f"{flag} {text} is not JSON ({error}). Write it as in {example}."
        ) from error


def _parse_json_object(flag: str, text: str) -> Any:
    value = _parse_json(flag, text, "'{\"num_agents\": 3}'")
    if not isinstance(value, dict):
        raise UserError(f"{flag} {text} is not a JSON object. Put it in braces, with keys.")
    return value


def _parse_policy_rules(flag: str, texts: Sequence[str]) -> dict[str, str]:
    rules: dict[str, str] = {}
    for text in texts:
        pattern, policy = split_rule(text)
        if not (pattern and policy):
            raise UserError(f"{flag} {text} is not GLOB=POLICY. Write it as in 'agent-*=shared'.")
        rules.setdefault(pattern, policy)
    return rules


def _parse_checkpoints(flag: str, text: str) -> list[int | str]:
    parts = text.replace(",", " ").split()
    if not all(part.isdecimal() or part in ("last", "best") for part in parts):
        raise UserError(
            f"{flag} {text} is not a list of numbers, `last` and `best`. Write it as in 1000,last."
        )
    return [int(part) if part.isdecimal() else part for part in parts]


def _parse_seeds(flag: str, text: str) -> list[int]:
    parts = text.strip("[] ").replace(",", " ").split()
    if not (parts and all(map(str.isdecimal, parts))):
        raise UserError(f"{flag} {text} is not a list of seeds. Write it as in 3,11,42.")
    return list(map(int, parts))


def _parse_decimals(flag: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError as error:
        raise UserError(
            f"{flag} {text} is not a number or a list of numbers. Write it as in 0.1 or 0,0.1,0.3."
        ) from error


ARGUMENTS = as_text(str)  # the arguments of another program, which may start with dashes
JSON_VALUE = TextForm(str, _parse_json, "As JSON.")
JSON_OBJECT = TextForm(str, _parse_json_object, "As JSON.")
POLICY_RULES = TextForm(list[str], _parse_policy_rules, "As GLOB=REFERENCE.")
CHECKPOINTS = TextForm(str, _parse_checkpoints, "As in 1000,4000,last.")
DECIMALS = TextForm(str, _parse_decimals)
SEEDS = TextForm(str, _parse_seeds, "As in 3,11,42.")
