"""Turn the declared options into a command's flags."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from functools import partial, wraps
from typing import Annotated, Any, get_args, get_origin

from cyclopts import Group, Parameter, Token

from visualizer.errors import UserError
from visualizer.options.declaration import ARGUMENTS, Option, Options, declared_in
from visualizer.options.project import with_project

_SECTIONS = (
    "Search",
    "Check",
    "Most used",
    "Play",
    "Loading",
    "Metric",
    "Files",
    "Video",
    "Explanation",
    "Attribution",
    "Comparison",
    "Gate",
    "Workers",
    "For older scripts",
)
GROUPS = {name: Group(name, sort_key=index) for index, name in enumerate(_SECTIONS)}
# --help lists these first, in this order.
_MOST_USED = (
    "checkpoint",
    "imports",
    "env",
    "episodes",
    "horizon",
    "deterministic",
    "policy_map",
    "save_video",
    "html",
    "save_dir",
)
_WHOLE = (int, int | None, list[int])
Handler = Callable[..., int | None]  # It may return the exit status.


def with_flags(
    *groups: type[Options], only: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Handler], Handler]:
    """Give a command a flag for each option. Its `**keywords` get the values that were given."""
    taken = {k: each for k, each in declared_in(groups, without).items() if k in only or not only}
    options = {name: each for name, each in taken.items() if not each.python_only}

    def decorate(command: Handler) -> Handler:
        @wraps(command)
        def parse_and_call(*arguments: Any, **given: Any) -> int | None:
            for name, option in options.items():
                if name in given and option.text:
                    given[name] = option.text.parse(option.flag, given[name])
            with with_project(given, taken, arguments) as keywords:
                return command(*arguments, **keywords)

        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        names = dict.fromkeys([*filter(options.__contains__, _MOST_USED), *options])
        parameters += (_parameter(options[name]) for name in names)
        # cyclopts would otherwise read the signature of the wrapped function.
        del parse_and_call.__wrapped__
        vars(parse_and_call)["__signature__"] = inspect.Signature(parameters)
        parse_and_call.__annotations__ = {each.name: each.annotation for each in parameters}
        return parse_and_call

    return decorate


def operands_signature(operands: Mapping[str, str]) -> inspect.Signature:
    """Return the signature of a command with these positional arguments, each with its help."""
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL
    return inspect.Signature(
        [
            inspect.Parameter(
                name.lstrip("*"),
                kinds[name[0] == "*"],
                annotation=Annotated[str, Parameter(help=text)],
            )
            for name, text in operands.items()
        ]
    )


def _whole_numbers(option: Option, _: Any, tokens: Sequence[Token]) -> int | list[int]:
    """Parse whole numbers, and refuse a fraction, which cyclopts would round."""
    numbers = []
    for text in (token.value for token in tokens):
        try:
            number = Decimal(text)
        except ArithmeticError:
            number = Decimal("nan")
        if not (number.is_finite() and number.adjusted() < 30 and number == int(number)):
            raise UserError(f"{option.flag} is {text}. Give a whole number.")
        numbers.append(int(number))
    return numbers if get_origin(option.type) is Sequence else numbers[0]


def _parameter(option: Option) -> inspect.Parameter:
    kind: Any = option.text.type if option.text else option.type
    if get_origin(kind) is Sequence:
        kind = list[get_args(kind)[0]]  # type: ignore[misc]
    takes_several = kind == list[int]
    hints = [
        option.text.hint if option.text else "",
        "Repeatable." if get_origin(kind) is list and not takes_several else "",
    ]
    flag = Parameter(
        name=option.flag,
        negative=option.flag.replace("--", "--no-", 1) if option.default is True else (),
        converter=partial(_whole_numbers, option) if kind in _WHOLE else None,
        alias=option.alias,
        help=" ".join(filter(None, [option.help, *hints])),
        group=GROUPS["Most used"]
        if option.name in _MOST_USED
        else GROUPS.get(str(option.group), option.group),
        consume_multiple=takes_several,
        allow_leading_hyphen=option.text is ARGUMENTS,
        show_default=type(option.default) in (int, float, str),
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if option.default == () or get_origin(kind) is list else option.default,
        annotation=Annotated[kind | None, flag],
    )
