"""Connectors and modules as users write them, for the current API stack."""

import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule


class Shift(ConnectorV2):
    """Adds a learned offset and the episode's earnings to each observation."""

    offset = 0.0

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            shifted = episode.get_observations(-1) + self.offset + 0.1 * sum(episode.get_rewards())
            episode.set_observations(new_data=shifted.astype(np.float32), at_indices=-1)
        return batch

    def get_state(self, *args, **kwargs):
        return {"offset": self.offset}

    def set_state(self, state):
        self.offset = state["offset"]


class Mirror(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        self.foreach_batch_item_change_in_place(
            batch, Columns.ACTIONS, lambda action, *_: 3 - action
        )
        return batch


class Threshold(RLModule):
    def _forward(self, batch, **kwargs):
        return {Columns.ACTIONS: (np.asarray(batch[Columns.OBS])[:, :2] > 0) @ np.array([1, 2])}

    def output_specs_inference(self):
        return [Columns.ACTIONS]


class Contrary(TorchCategorical):
    @classmethod
    def from_logits(cls, logits, **kwargs):
        return cls(logits=-logits)


class ContraryModule(DefaultPPOTorchRLModule):
    def setup(self):
        super().setup()
        self.action_dist_cls = Contrary


class Encoder(TorchRLModule):
    def setup(self):
        self.layer = torch.nn.Linear(5, 6)

    def _forward(self, batch, **kwargs):
        return {"features": torch.tanh(self.layer(batch[Columns.OBS]))}


class Head(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.layer = torch.nn.Linear(6, 4)

    def _forward(self, batch, **kwargs):
        return {Columns.ACTION_DIST_INPUTS: self.layer(batch["features"])}

    def compute_values(self, batch, embeddings=None):
        return batch["features"].sum(dim=1)


class SharedEncoder(MultiRLModule):
    def _forward(self, batch, **kwargs):
        return {name: self[name]._forward(self["encoder"]._forward(batch[name])) for name in batch}

    _forward_inference = _forward_exploration = _forward
