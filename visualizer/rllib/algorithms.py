"""One entry for each RLlib algorithm, and how to tell which of them trained a run."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from visualizer.errors import Flag, UserError
from visualizer.rllib.checkpoints.read import Checkpoint, policy_spec
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict


@dataclass(frozen=True)
class Algorithm:
    """An algorithm with its variants, which share its policies and files."""

    name: str
    variants: tuple[str, ...] = ()
    # What the network of an old-stack policy outputs, or None if the algorithm is not supported.
    head: Literal["distribution", "q_values", "sac", "ddpg", "qmix"] | None = "distribution"
    config_keys: tuple[str, ...] = ()  # keys that identify the algorithm if no file names it
    weight_names: str | None = None  # a pattern that identifies its old-stack policies


# The algorithms with the most specific config keys and weights come first.
ALGORITHMS = (
    Algorithm("QMIX", ("APEXQMIX",), "qmix", ("mixer", "mixing_embed_dim"), r"^mixer$"),
    Algorithm(
        "DDPG",
        ("TD3", "APEXDDPG"),
        "ddpg",
        ("actor_hiddens",),
        r"policy_model\.action_|actor_hidden|actor_out",
    ),
    Algorithm("SAC", ("CQL",), "sac", ("target_entropy", "Q_model"), "log_alpha"),
    Algorithm(
        "DQN",
        ("APEX", "APEXDQN", "SIMPLEQ", "R2D2"),
        "q_values",
        ("dueling", "hiddens"),
        r"advantage_module|\bhidden_0/",
    ),
    Algorithm("PPO", ("DDPPO",), config_keys=("sgd_minibatch_size",)),
    Algorithm("A3C", ("A2C",)),
    Algorithm("APPO", ("ASYNCPPO",)),
    Algorithm("IMPALA", ("VTRACE",)),
    Algorithm("MARWIL", ("BC",)),
    Algorithm("PG"),
    Algorithm("ALPHAZERO", head=None),
    Algorithm("DREAMER", ("DREAMERV3",), None),
    Algorithm("ES", ("ARS",), None),
    Algorithm("MADDPG", head=None),
    Algorithm("RNNSAC", head=None),
    Algorithm("SLATEQ", head=None),
)
SUPPORTED = ", ".join(sorted(["A2C", *(each.name for each in ALGORITHMS if each.head)]))
_SUFFIX = re.compile(r"(Torch|TF[12]?)?(Config|Trainer|Policy|PolicyGraph)?(_eager|_traced)*$")


def algorithm_named(name: str | None) -> Algorithm | None:
    """Return the entry for an algorithm or one of its variants, however the name is spelled."""
    bare = re.sub(r"[-_]|contrib/", "", name or "").upper()
    return next((each for each in ALGORITHMS if bare in (each.name, *each.variants)), None)


def algorithm_with_weights(names: Iterable[str]) -> Algorithm | None:
    """Return the entry that the names of an old-stack policy's weights identify, if any."""
    text = "\n".join(names)
    identified = (each for each in ALGORITHMS if each.weight_names)
    return next((a for a in identified if re.search(str(a.weight_names), text, re.MULTILINE)), None)


def stored_algorithm_name(checkpoint: Checkpoint) -> str | None:
    """Return the algorithm's name.

    Few runs state it, so it is inferred from classes and settings.
    """
    stated = as_dict(checkpoint.config.get("env_config")).get("run")
    class_name = _bare_name(checkpoint.algorithm_class)
    evidence = [class_name, stated if isinstance(stated, str) else None]
    if not algorithm_named(class_name) and not checkpoint.is_new_stack:
        specs = (policy_spec(checkpoint, policy) for policy in checkpoint.policies)
        evidence += [_bare_name(spec["policy_class"]) for spec in specs]
        evidence += [a.name for a in ALGORITHMS if checkpoint.config.keys() & set(a.config_keys)]
    name = next((name for name in evidence if algorithm_named(name)), class_name)
    # Tune names a trial after its algorithm. Users rename folders, so the name is trusted only to
    # choose among the variants of the algorithm that was found.
    trial = checkpoint.location.trial
    folder, entry = trial.name.split("_")[0] if trial else None, algorithm_named(name)
    return folder if entry and algorithm_named(folder) == entry and not class_name else name


def resolve_algorithm(checkpoint: Checkpoint, claimed: str | None) -> str | None:
    """Return the algorithm's name, checked against the name that the user `claimed`.

    An algorithm that is not supported is refused.
    """
    found = stored_algorithm_name(checkpoint)
    if claimed and not algorithm_named(claimed) and claimed != found:
        raise UserError(
            f"{Flag('run', claimed)} is not a known algorithm. Choose from {SUPPORTED}."
        )
    if claimed and algorithm_named(found) not in (None, algorithm_named(claimed)):
        raise UserError(
            f"{Flag('run')} says {claimed}, but the files in {checkpoint.root} say {found}. Drop "
            f"{Flag('run')}, or give the run that you meant."
        )
    name = found if algorithm_named(found) else claimed or found
    if (entry := algorithm_named(name)) and entry.head is None:
        raise UserError(
            f"{checkpoint.root} was trained with {name}, which is not supported. "
            f"Supported are {SUPPORTED}."
        )
    return name


def _bare_name(stored: Any) -> str | None:
    """Return "PPO" for PPOConfig, PPOTF1Policy or "<class 'x.PPOPolicyGraph'>"."""
    name = stored.kind if isinstance(stored, Pickled) else stored
    if not isinstance(name, str):
        return None
    return _SUFFIX.sub("", name.removesuffix("'>").rpartition(".")[2], count=1) or None
