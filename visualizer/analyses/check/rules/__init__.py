"""Each rule is a module whose name is a kind of finding.

Its function `claims` yields the outcome of each test, and nothing if the rule does not apply.
"""

# A finding that several rules make takes its kind from the first.
KINDS = (
    "no_better_than_baseline",
    "one_action",
    "useless_agent",
    "metric_falls",
    "reward_loop",
    "mode_gap",
    "earlier_is_better",
    "failures",
    "constant_observation",
    "bad_observation",
)
