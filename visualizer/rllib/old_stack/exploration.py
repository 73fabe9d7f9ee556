"""How an old-stack policy chose its actions while it explored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from visualizer.portable.patching import is_users_module
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict

Kind = Literal["sample", "soft_q", "random", "greedy", "other"]
_KINDS: dict[str, Kind] = {
    "StochasticSampling": "sample",
    "SoftQ": "soft_q",
    "Random": "random",
    "EpsilonGreedy": "greedy",
    "PerWorkerEpsilonGreedy": "greedy",
    "ParameterNoise": "greedy",  # on the weights, under epsilon-greedy
}
_ACTION_NOISE = ("GaussianNoise", "OrnsteinUhlenbeckNoise")  # around DDPG's one best action
# These add an intrinsic reward, and leave the choice of actions to another exploration.
_WRAPPERS = ("Curiosity", "RE3")


@dataclass(frozen=True)
class Exploration:
    """An `exploration_config`. A replay leaves out epsilon, and any noise on actions or weights."""

    kind: Kind
    name: str = ""
    temperature: float = 1.0  # Logits or Q values are divided by this before sampling.
    is_users_class: bool = False


def read_exploration(config: Mapping[str, Any], head: str) -> Exploration:
    """Read the exploration of a policy with this config and this kind of `head`."""
    settings = as_dict(config.get("exploration_config"))
    if config.get("soft_q") is True:  # before Ray 0.8.2
        settings = {"type": "SoftQ", "temperature": config.get("softmax_temp", 1.0)}
    while (name := _name_of(settings.get("type"))) in _WRAPPERS:
        settings = as_dict(settings.get("sub_exploration"))
    if not name:
        return Exploration("sample" if head in ("distribution", "sac") else "greedy")
    stored = settings["type"]
    path = stored.name if isinstance(stored, Pickled) else str(stored).removeprefix("<class '")
    # RLlib's own classes are named by a bare name or with their module. A class that is stored
    # whole has no module path.
    is_own = path != name and is_users_module(path.replace(":", "."))
    kind = "other" if is_own else _KINDS.get(name, "other")
    if head == "ddpg" and not is_own and name.removeprefix("PerWorker") in _ACTION_NOISE:
        kind = "greedy"
    temperature = settings.get("temperature", 1.0) if kind == "soft_q" else 1.0
    if head == "q_values":
        temperature *= config.get("categorical_distribution_temperature") or 1.0
    return Exploration(kind, name, temperature, is_own)


def _name_of(stored: Any) -> str:
    text = stored.kind if isinstance(stored, Pickled) else str(stored or "")
    return text.removesuffix("'>").rpartition(".")[2]
