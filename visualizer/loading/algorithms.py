"""Which algorithm trained a run. Few files say so outright."""

import re
from typing import Any

from visualizer.core import UserError
from visualizer.loading.pickles import Stored, as_dict
from visualizer.loading.saved import Saved, policy_state

# Variants share their relatives' policies and files, so a name is checked by family.
_FAMILIES = {
    "A3C": ("A2C", "A3C"),
    "APPO": ("APPO", "ASYNCPPO"),
    "DDPG": ("DDPG", "TD3", "APEXDDPG"),
    "DQN": ("DQN", "APEX", "APEXDQN", "SIMPLEQ"),
    "IMPALA": ("IMPALA", "VTRACE"),
    "MARWIL": ("MARWIL", "BC"),
    "PG": ("PG",),
    "PPO": ("PPO", "DDPPO"),
    "SAC": ("SAC", "CQL"),
    "QMIX": ("QMIX", "APEXQMIX"),
    "R2D2": ("R2D2",),
    "MADDPG": ("MADDPG",),
    "DREAMER": ("DREAMER", "DREAMERV3"),
    "SLATEQ": ("SLATEQ",),
    "ALPHAZERO": ("ALPHAZERO",),
    "RNNSAC": ("RNNSAC",),
}
_SUPPORTED = ("A3C", "APPO", "DQN", "IMPALA", "MARWIL", "PG", "PPO", "SAC")
# Config keys that only one family has, most specific first.
_SIGNATURES = {
    "mixer": "QMIX",
    "actor_hiddens": "DDPG",
    "target_entropy": "SAC",
    "Q_model": "SAC",
    "dueling": "DQN",
    "hiddens": "DQN",
    "sgd_minibatch_size": "PPO",
}
_SUFFIX = re.compile(r"(Torch|TF[12]?)?(Config|Trainer|Policy|PolicyGraph)?(_eager|_traced)*$")


def family(name: str | None) -> str | None:
    bare = re.sub(r"[-_]|contrib/", "", name or "").upper()
    return next((head for head, members in _FAMILIES.items() if bare in members), None)


def name_algorithm(saved: Saved) -> str | None:
    """The name that the files give, if any."""
    stated = as_dict(saved.config.get("env_config")).get("run")
    folder = saved.checkpoint.trial.name.split("_")[0] if saved.checkpoint.trial else None
    class_name = _bare(saved.algorithm_class)
    evidence = [class_name, stated if isinstance(stated, str) else None]
    if not family(class_name) and not saved.is_new_stack:
        evidence += [_bare(policy_class(saved, policy)) for policy in saved.policies]
        evidence += [name for key, name in _SIGNATURES.items() if key in saved.config]
    # Tune names a trial after its algorithm, but users rename folders: that only picks a variant.
    name = next((name for name in evidence if family(name)), class_name)
    return folder if family(name) and family(folder) == family(name) and not class_name else name


def settle_algorithm(saved: Saved, claimed: str | None) -> str | None:
    found = name_algorithm(saved)
    if claimed and not family(claimed) and claimed != found:
        raise UserError(
            f"--run {claimed} is not a known algorithm. Choose from A2C, {', '.join(_SUPPORTED)}."
        )
    if claimed and family(found) and family(found) != family(claimed):
        raise UserError(
            f"--run says {claimed}, but the files in {saved.root} say {found}. Drop --run, or give "
            "the run that you meant."
        )
    name = found if family(found) else claimed or found
    if family(name) not in (*_SUPPORTED, None):
        detail = " (QMIX mixers)" if family(name) == "QMIX" else ""
        raise UserError(
            f"{saved.root} was trained with {name}, which is not supported{detail}. "
            f"Supported are A2C, {', '.join(_SUPPORTED)}."
        )
    return name


def policy_spec(saved: Saved, policy: str) -> dict[str, Any]:
    """An old-stack policy's class, spaces and config, each None where the files do not say."""
    names = ("policy_class", "observation_space", "action_space", "config")
    spec = dict.fromkeys(names)
    sources = [as_dict(saved.config.get("policies")), as_dict(saved.worker.get("policy_specs"))]
    found = [{str(key): each for key, each in source.items()}.get(policy) for source in sources]
    if not saved.root.is_file():
        found.append(policy_state(saved.policies[policy]).get("policy_spec"))
    for each in found:
        each = each.args or each.fields if isinstance(each, Stored) else each
        given = as_dict(each)
        if isinstance(each, list | tuple):
            given = dict(zip(names, each, strict=False))
        # Later sources are fuller, but may hold a mere name where an earlier one has the class.
        if isinstance(spec["policy_class"], Stored) and isinstance(given.get("policy_class"), str):
            given = {**given, "policy_class": None}
        spec.update({name: given[name] for name in names if given.get(name) is not None})
    return spec


def policy_class(saved: Saved, policy: str) -> Any:
    return policy_spec(saved, policy)["policy_class"]


def _bare(stored: Any) -> str | None:
    """PPO, from PPOConfig, PPOTF1Policy or "<class 'x.PPOPolicyGraph'>"."""
    name = stored.kind if isinstance(stored, Stored) else stored
    if not isinstance(name, str):
        return None
    return _SUFFIX.sub("", name.removesuffix("'>").rpartition(".")[2], count=1) or None
