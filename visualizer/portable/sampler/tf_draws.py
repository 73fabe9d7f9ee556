"""Let a seed decide what a TensorFlow policy draws, without building its graph again.

The random operations of a graph are seeded once and for all. So stateless ones take their place,
which get a new seed from NumPy on every call.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..patching import replaced

_STATEFUL = ("Multinomial", "RandomStandardNormal", "RandomUniform", "RandomGamma", "RandomShuffle")
# Each operation has its own generator, since a session runs them in no fixed order.
_generators: "WeakKeyDictionary[Any, list[np.random.RandomState]]" = WeakKeyDictionary()
_verdicts: "WeakKeyDictionary[Any, bool]" = WeakKeyDictionary()


@contextmanager
def stateless_graphs() -> "Iterator[None]":
    """Have the graphs that are built in the block take their random numbers from NumPy."""
    tf = sys.modules.get("tensorflow")
    with ExitStack() as stack:
        if hasattr(getattr(tf, "random", None), "stateless_categorical"):
            v1 = tf.compat.v1  # type: ignore[union-attr]
            for kind, old_name in (("categorical", "multinomial"), ("normal", "random_normal")):
                draw = _drawing(
                    v1, getattr(v1.random, kind), getattr(v1.random, f"stateless_{kind}")
                )
                for home in (v1, tf):
                    stack.enter_context(replaced(home.random, **{kind: draw}))  # type: ignore[union-attr]
                    stack.enter_context(replaced(home, **{old_name: draw}))
        yield


def _drawing(tf: Any, stateful: Any, stateless: Any) -> Any:
    def draw(*args: Any, **kwargs: Any) -> Any:
        graph = tf.get_default_graph()
        if tf.executing_eagerly() or graph.building_function or len(args) > 2 or "seed" in kwargs:
            return stateful(*args, **kwargs)
        generator = np.random.RandomState(0)
        _generators.setdefault(graph, []).append(generator)
        seed = tf.py_func(lambda: generator.randint(2**31, size=2, dtype=np.int64), [], tf.int64)
        return stateless(*args, seed=tf.reshape(seed, [2]), **kwargs)

    return draw


def seed_from_numpy() -> None:
    """Seed all that TensorFlow draws, by one number from NumPy's global generator."""
    seed, tf = np.random.randint(2**31), sys.modules.get("tensorflow")
    for generators in list(_generators.values()):
        for index, generator in enumerate(generators):
            generator.seed([seed, index])
    if hasattr(getattr(tf, "random", None), "set_seed"):
        tf.random.set_seed(seed)  # type: ignore[union-attr]


def follows_numpy(policy: Any) -> bool:
    """Tell whether `seed_from_numpy` decides the actions that a policy samples."""
    action = getattr(policy, "_sampled_action", getattr(policy, "sampler", None))
    if action is None or "tensorflow" not in sys.modules:
        return True
    if policy not in _verdicts:
        tensors = sys.modules["tensorflow"].nest.flatten(action)
        waiting, seen = [each.op for each in tensors if hasattr(each, "graph")], set()
        while waiting:
            operation = waiting.pop()
            if operation not in seen:
                seen.add(operation)
                waiting += [each.op for each in operation.inputs]
        _verdicts[policy] = not any(each.type in _STATEFUL for each in seen)
    return _verdicts[policy]
