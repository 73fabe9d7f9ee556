"""Every estimator, interval and test, as pure functions of arrays."""

from typing import Literal

# The command line needs this for its help, which must not wait for NumPy.
Index = Literal["shapley", "banzhaf"]
