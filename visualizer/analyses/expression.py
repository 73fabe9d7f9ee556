"""A condition on the rows of a table, in the syntax of pandas' `query`. It is data, never code."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from visualizer.core import Array, Mask
from visualizer.episodes.data import INFO
from visualizer.errors import Flag, UserError, listed
from visualizer.options.playing import metric_name

if TYPE_CHECKING:
    import pandas as pd

_LONGEST, _MOST_PARTS = 2000, 200
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_INEQUALITIES = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_PLAIN = (ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Name, ast.List, ast.Tuple)
_MARKS = (ast.And, ast.Or, ast.Not, ast.Invert, ast.In, ast.NotIn, ast.Load, *_OPERATORS)
# Texts stay as they are. As in pandas, backticks hold any name, and & and | are `and` and `or`.
_TOKENS = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|([&|])\3?""")


class Limit(NamedTuple):
    """An inequality, as values that are set against one level.

    Attributes:
        subject: What a sentence calls the mean of the values.
        values: One for each row.
        holds: Takes a value and the level.
        level: The level.
    """

    subject: str
    values: Array
    holds: Callable[[float, float], bool]
    level: float


class Expression:
    """Tells for which rows something holds. An empty cell is false, and is no number's equal.

    Attributes:
        text: The expression, or the name of the user's function.
        names: The names that it reads.
    """

    def __init__(self, given: Any, option: str) -> None:
        """`given` is a text or a function of the table, and `option` what it was given as."""
        self._function, self.text = given if callable(given) else None, metric_name(given).strip()
        self._flag, self._quoted = Flag(option, self.text), list[str]()
        self._tree = ast.Tuple([]) if self._function else self._parsed()
        self.names = [self._name(e) for e in ast.walk(self._tree) if isinstance(e, ast.Name)]

    def columns_in(self, columns: Collection[str]) -> dict[str, str]:
        """Return the column behind each name, or refuse a name that has none."""
        known = _aliases(columns)
        for name in (each for each in self.names if each not in known):
            shown = [_plain(each, columns) for each in columns]
            (nearest,) = get_close_matches(name, shown, 1, 0)
            raise UserError(
                f"{self._flag} has the unknown name {name!r}. The nearest is {nearest!r}. A text "
                f"needs quotes. The names are: {listed(shown, 60)}."
            )
        return {name: known[name] for name in self.names}

    def is_within(self, columns: Collection[str]) -> bool:
        """Tell whether each name has a column."""
        return _aliases(columns).keys() >= set(self.names)

    def __call__(self, table: "pd.DataFrame") -> Mask:
        """Return whether it holds in each row."""
        if self._function:
            given = np.asarray(self._function(table.copy()))
            if given.shape != (len(table),):
                self._refuse("gave something else than one value for each row", "Return a column.")
            return _truth(given)
        return np.broadcast_to(_truth(self._in(table, self._tree)), len(table))

    def parts(self) -> list["Expression"]:
        """Return the conditions that `and` joins, or that a chain of comparisons is made of."""
        tree = self._tree
        if isinstance(tree, ast.Compare) and tree.ops[1:]:
            pairs = zip([tree.left, *tree.comparators], tree.ops, tree.comparators, strict=False)
            tree = ast.BoolOp(ast.And(), [ast.Compare(a, [how], [b]) for a, how, b in pairs])
        if not (isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)):
            return [self]
        own = (Expression(self._written(each), self._flag.option) for each in tree.values)
        return [part for each in own for part in each.parts()]

    def limit_in(self, table: "pd.DataFrame") -> Limit | None:
        """Return the values of one inequality, or None if this is another kind of condition."""
        tree = self._tree
        if not (isinstance(tree, ast.Compare) and isinstance(tree.ops[0], _INEQUALITIES)):
            return None
        self(table)  # This refuses a text that is set against numbers.
        sides, how = (tree.left, tree.comparators[0]), _OPERATORS[type(tree.ops[0])]
        left, right = (self._in(table, each) for each in sides)
        if np.asarray(left).dtype.kind in "UO":
            return None
        subject = "The mean of {}"
        if np.ndim(left) and np.ndim(right):
            name = f"{self._written(sides[0])} less {self._written(sides[1])}"
            return Limit(subject.format(name), left - right, how, 0.0)
        if np.ndim(right):
            return Limit(
                subject.format(self._written(sides[1])), right, lambda a, b: how(b, a), left
            )
        values = np.broadcast_to(np.asarray(left, float), len(table))
        return Limit(subject.format(self._written(sides[0])), values, how, float(right))

    def _in(self, table: "pd.DataFrame", node: ast.expr) -> Any:
        columns = self.columns_in(list(table.columns))
        values = {name: table[column].to_numpy() for name, column in columns.items()}
        try:
            with np.errstate(all="ignore"):
                return self._value(node, values)
        except (TypeError, ValueError):
            self._refuse(
                "mixes text and numbers",
                "Write a number without quotes, and compare a text with ==, != or in.",
            )

    def _written(self, node: ast.expr) -> str:
        return re.sub(r"_quoted_(\d+)", lambda e: f"`{self._quoted[int(e[1])]}`", ast.unparse(node))

    def _parsed(self) -> ast.expr:
        def replacement(match: re.Match[str]) -> str:
            if match[2] is not None:
                self._quoted.append(match[2])
                return f" _quoted_{len(self._quoted) - 1} "
            return match[1] or {"&": " and ", "|": " or "}[match[3]]

        if len(self.text) > _LONGEST:
            raise UserError(
                f"{self._flag.name} is longer than {_LONGEST:,} characters. Shorten it."
            )
        try:
            tree = ast.parse(f"({_TOKENS.sub(replacement, self.text)}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            tree = ast.Tuple([])
        if isinstance(tree, ast.Tuple | ast.List):
            self._refuse("is not a condition", "Write it as in \"reward < 0 and agent == 'a'\".")
        if sum(isinstance(each, _PLAIN[:4]) for each in ast.walk(tree)) > _MOST_PARTS:
            self._refuse(f"has more than {_MOST_PARTS} operations", "Shorten it.")
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                self._refuse("has a dot in a name", "Write _ for the dot of an info's key.")
            is_value = isinstance(node, ast.Constant) and isinstance(node.value, str | int | float)
            if not (is_value or isinstance(node, (*_PLAIN, *_MARKS))):
                self._refuse(
                    "can hold only names, numbers, texts, arithmetic, comparisons, and, or and not",
                    "In Python, you can pass a function of the table.",
                )
        return tree

    def _name(self, node: ast.Name) -> str:
        quoted = re.fullmatch(r"_quoted_(\d+)", node.id)
        return self._quoted[int(quoted[1])] if quoted and self._quoted else node.id

    def _value(self, node: ast.expr, values: Mapping[str, Any]) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return values[self._name(node)]
        parts = [
            self._value(e, values) for e in ast.iter_child_nodes(node) if isinstance(e, ast.expr)
        ]
        if isinstance(node, ast.Compare):
            return reduce(np.logical_and, map(_compared, node.ops, parts, parts[1:]))
        if isinstance(node, ast.BoolOp):
            join = np.logical_and if isinstance(node.op, ast.And) else np.logical_or
            return reduce(join, map(_truth, parts))
        if not isinstance(node, ast.BinOp | ast.UnaryOp):
            return parts
        if isinstance(node.op, ast.Not | ast.Invert):
            return ~_truth(parts[0])
        return _OPERATORS[type(node.op)](*(np.asarray(each, float) for each in parts))

    def _refuse(self, fault: str, fix: str) -> NoReturn:
        raise UserError(f"{self._flag} {fault}. {fix}") from None


def _compared(how: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(right, list) or isinstance(how, ast.In | ast.NotIn):
        options = right if isinstance(right, list) else [right]
        is_among = reduce(np.logical_or, (_compared(ast.Eq(), left, e) for e in options), np.False_)
        if not isinstance(how, ast.In | ast.NotIn | ast.Eq | ast.NotEq):
            raise TypeError
        return is_among if isinstance(how, ast.In | ast.Eq) else ~is_among
    left, right = _blanks_as_text(left), _blanks_as_text(right)
    if (left.dtype.kind == "U") != (right.dtype.kind == "U"):
        raise TypeError
    if "f" in left.dtype.kind + right.dtype.kind and 4 in (left.itemsize, right.itemsize):
        left, right = left.astype(np.float32), right.astype(np.float32)  # So that 0.1 equals 0.1.
    return _OPERATORS[type(how)](left, right)


def _blanks_as_text(value: Any) -> Any:
    values = np.asarray(value)
    if values.dtype != object:
        return values
    return np.array(["" if each is None or each != each else each for each in values.tolist()])


def _truth(value: Any) -> Mask:
    values = _blanks_as_text(value)
    return np.asarray(values != "" if values.dtype.kind == "U" else np.abs(values * 1.0) > 0)


def _plain(column: str, columns: Collection[str]) -> str:
    """Return the shortest name under which a column can be written."""
    bare = column if column.removeprefix(INFO) in columns else column.removeprefix(INFO)
    return name if (name := bare.replace(".", "_")).isidentifier() else f"`{bare}`"


def _aliases(columns: Collection[str]) -> dict[str, str]:
    """Return the column behind each name. A column's own name counts before any other."""
    forms = (lambda e: INFO + e, lambda e: e.removeprefix(INFO), str)
    names = [(form(column), column) for form in forms for column in columns]
    return {name.replace(".", "_"): column for name, column in names} | dict(names)
