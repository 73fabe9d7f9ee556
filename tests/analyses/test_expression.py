"""An expression means what it means to pandas, and is never run as code."""

import numpy as np
import pandas as pd
import pytest

from visualizer import UserError
from visualizer.analyses.expression import Expression

TABLE = pd.DataFrame(
    {
        "step": [0, 1, 2, 3],
        "agent": ["a", "b|c", "a", "d"],
        "reward": [1.5, -1, np.nan, 0],
        "info_cost.backlog": [0, 3, 4, np.nan],
        "info_step": [9, 9, 9, 0],
        "seen": np.float32([0.1, 0.2, 0.1, 0]),
    }
)


def rows(text):
    return np.flatnonzero(Expression(text, "when")(TABLE)).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "reward > 0 | step == 3 & agent != 'a'",
        "~(step > 1) and agent in ['a', 'b|c']",
        "agent not in ('a', 'd') or -reward ** 2 < -2",
        "0 < step <= 2",
        "step == [0, 3]",
        "step % 2 == 1 and step // 2 + reward / 2 >= 1",
        "reward != 0",
        " `info_cost.backlog` > step",
    ],
)
def test_it_agrees_with_pandas(text):
    assert rows(text) == TABLE.query(text.strip(), engine="python").index.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cost_backlog", [1, 2]),
        ("not `cost.backlog`", [0, 3]),
        ("info_cost_backlog == 4", [2]),
        ("step == 0", [0]),
        ("info_step == 0", [3]),
        ("seen == 0.1", [0, 2]),
        ("step > 1 && True", [2, 3]),
        ("9 ** 9 ** 9 ** 9 < step", []),
    ],
)
def test_infos_go_by_their_keys_and_numbers_are_truths(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("backlog > 0", "nearest is 'cost_backlog'.*step, agent, reward"),
        ("agent == a", "needs quotes"),
        ("cost.backlog > 0", "Write _ for the dot"),
        ("__import__('os')", "can hold only"),
        ("agent[0] == 'a'", "can hold only"),
        ("[x for x in step]", "can hold only"),
        ("@limit > 1", "not a condition"),
        ("step = 1", "not a condition"),
        ("", "not a condition"),
        ("step == '1'", "mixes text and numbers"),
        ("agent * 9999999999", "mixes text and numbers"),
        ("-" * 1900 + "step", "more than 200 operations"),
    ],
    ids=lambda each: each[:20],
)
def test_all_else_is_refused(text, saying):
    with pytest.raises(UserError, match=saying):
        rows(text)
