"""The ways in which owners customise an env or RLlib, to be applied to any drawn config."""

import gymnasium
import mixer_env
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.models import ModelCatalog
from ray.rllib.utils.spaces.repeated import Repeated
from ray.tune.registry import register_env
from user_parts import Shift, SumOfParts

PLAYED_BY_START = {}  # the last log of each kind of start, in an env that alternates
mixer_env.SPACES["signed"] = lambda: gymnasium.spaces.Discrete(5, start=-2)
mixer_env.SPACES["listed"] = lambda: Repeated(mixer_env.SPACES["tuple"](), 3)


class OddMixer(mixer_env.Mixer):
    """`habits` may hold "order", "alternates" and "options"."""

    def __init__(self, config):
        super().__init__(config)
        self.habits, self.resets, self.drift = config["habits"], 0, 0

    def reset(self, seed=None, options=None):
        super().reset()
        self.start, self.resets = self.resets % 2 * ("alternates" in self.habits), self.resets + 1
        self.phase += 9 * self.start
        return self.observe(), {}

    def step(self, actions):
        if "order" in self.habits:
            self.phase += sum(i * self.agents.index(agent) for i, agent in enumerate(actions))
        self.phase += self.drift
        result = super().step(actions)
        if self.time == self.length:
            PLAYED_BY_START[self.start] = self.log
        return result


class StrictMixer(OddMixer):
    def reset(self, *, seed, options):
        return super().reset()


class SoloOddMixer(mixer_env.SoloMixer):
    def __init__(self, config):
        super().__init__(config)
        self.mixer = OddMixer(config)


def make_env(config):
    if config["is_single"]:
        return SoloOddMixer(config)
    return (StrictMixer if "options" in config["habits"] else OddMixer)(config)


register_env("odd_mixer", make_env)


def mixer_in(env):
    return getattr(env.unwrapped, "mixer", env.unwrapped)


class Drifting(gymnasium.Wrapper):
    def step(self, action):
        mixer_in(self).phase += 5
        return super().step(action)


class Wraps(RLlibCallback):
    def on_environment_created(self, *, env, **keywords):
        env.envs[0] = Drifting(env.envs[0])

    def on_sub_environment_created(self, *, worker, env_context, **keywords):
        worker.env = make_env(env_context)
        mixer_in(worker.env).drift = 5


class Negate(ConnectorV2):
    def __call__(self, *, batch, **keywords):
        for outputs in [batch] if "action_dist_inputs" in batch else batch.values():
            outputs["action_dist_inputs"] = -outputs["action_dist_inputs"]
        return batch


class NegatingConfig(PPOConfig):
    def build_module_to_env_connector(self, *args, **keywords):
        pipeline = super().build_module_to_env_connector(*args, **keywords)
        pipeline.prepend(Negate())
        return pipeline


class ShiftingConfig(PPOConfig):
    def build_env_to_module_connector(self, *args, **keywords):
        pipeline = super().build_env_to_module_connector(*args, **keywords)
        pipeline.prepend(Shift())
        return pipeline


class Plain(TorchRLModule, ValueFunctionAPI):
    """For vector observations and discrete actions."""

    def setup(self):
        self.layer = torch.nn.Linear(5, 4)

    def _forward(self, batch, **keywords):
        return {"action_dist_inputs": self.layer(batch["obs"])}

    def compute_values(self, batch, embeddings=None):
        return batch["obs"].sum(-1)


class Team(Plain):
    def _forward(self, batch, **keywords):
        return {"action_dist_inputs": self.layer(batch["obs"] + batch["obs"].sum(0))}


class Masked(Plain):
    def setup(self):
        super().setup()
        self.register_buffer("running_mask", torch.tensor([0, -torch.inf, 0, 0]))

    def _forward(self, batch, **keywords):
        return {"action_dist_inputs": self.layer(batch["obs"]) + self.running_mask}


class ForEnv(Plain):
    def _forward(self, batch, **keywords):
        outputs = super()._forward(batch)
        return outputs | {"actions_for_env": outputs["action_dist_inputs"].argmin(-1)}


class WholeState(Plain):
    """Its initial state has whole numbers, and its later states do not."""

    def get_initial_state(self):
        return {"sum": np.zeros(5, np.int64)}

    def _forward(self, batch, **keywords):
        state = batch["state_in"]["sum"] / 2 + batch["obs"][:, 0] / 3
        return {"action_dist_inputs": self.layer(3 * state)[:, None], "state_out": {"sum": state}}


class LearnedState(WholeState):
    def setup(self):
        super().setup()
        self.first = torch.nn.Parameter(torch.zeros(5))

    def get_initial_state(self):
        return {"sum": self.first}


class SumOfItems(SumOfParts):
    def forward(self, inputs, state, lengths):
        items = inputs["obs"]
        return super().forward({"obs": [items.lengths, items.values]}, state, lengths)


ModelCatalog.register_custom_model("sum_of_items", SumOfItems)
CONFIGS = {"negating_config": NegatingConfig, "shifting_config": ShiftingConfig}
MODULES = {
    "team": Team,
    "masked": Masked,
    "for_env": ForEnv,
    "whole_state": WholeState,
    "learned_state": LearnedState,
}
HABITS = ("order", "alternates", "options")
KINDS = (*HABITS, "horizon", "wraps", "late", "signed", "listed", *CONFIGS, *MODULES)


def customise(case, kinds):
    """Change a drawn case so that it can have these kinds, and leave out those that it cannot."""
    if not kinds:
        return case
    is_new, is_single = case["is_new"], case["mapping"] == "single"
    own_parts = [kind for kind in kinds if kind in (*CONFIGS, *MODULES)]
    unfit = {"listed"} if is_new else {*own_parts}
    unfit |= {"order", "options", "late"} if is_single else set()
    # RLlib's order of ids that are text changes from process to process.
    unfit |= {"order"} if is_new and case["agents"][0][0] != 0 else set()
    unfit |= {*own_parts[1:], "signed"} if own_parts and is_new else set()
    case["kinds"] = kinds = [kind for kind in kinds if kind not in unfit]
    seen = next((kind for kind in kinds if kind in ("signed", "listed")), None)
    if seen:
        case["agents"] = [[agent, seen, done] for agent, _, done in case["agents"]]
        case["connectors"] = {"flatten": True}
    if own_parts and is_new:
        case["agents"] = [[agent, "vector", "discrete"] for agent, *_ in case["agents"]]
        case.update(algorithm="PPO", config={"normalize_actions": False}, mirror=False)
        case["connectors"] = {}
    if "late" in kinds:
        case["agents"] = [[agent, *case["agents"][0][1:]] for agent, *_ in case["agents"]]
        case.update(mapping="two", turns=True)
    if "horizon" in kinds:
        case["config"]["horizon"] = 5
    if "listed" in kinds:
        case.update(algorithm="PPO", config={}, model={"custom_model": "sum_of_items"})
    return case


def default_config(case):
    return next((CONFIGS[kind]() for kind in case.get("kinds", ()) if kind in CONFIGS), None)


def apply(case, config):
    kinds = case["kinds"]
    habits = {"habits": [k for k in kinds if k in HABITS], "is_single": case["mapping"] == "single"}
    config.environment("odd_mixer", env_config=habits)
    if "wraps" in kinds:
        config.callbacks(Wraps)
    if "late" in kinds:
        config.multi_agent(policy_mapping_fn=by_time(sorted(config.policies)))
    for kind in set(kinds) & set(MODULES):
        config.rl_module(rl_module_spec=RLModuleSpec(MODULES[kind]))


def by_time(policies):
    def mapping(agent, episode, *_, **__):
        time = episode.env_t if hasattr(episode, "env_t") else episode.length
        return policies[time % len(policies)]

    return mapping
