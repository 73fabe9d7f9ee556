"""Connectors and modules as users write them."""

import numpy as np
import torch
import tree
from ray.rllib.algorithms.ppo.ppo_torch_policy import PPOTorchPolicy
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2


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


class Smooth(ConnectorV2):
    """Keeps each agent's last observation in itself, as works with one env for each runner."""

    def __call__(self, *, batch, episodes, **kwargs):
        last = vars(self).setdefault("last", {})
        for episode in self.single_agent_episode_iterator(episodes):
            seen = episode.get_observations(-1)
            before = last[episode.agent_id] if len(episode) else seen
            last[episode.agent_id] = seen
            episode.set_observations(new_data=np.float32(seen + before) / 2, at_indices=-1)
        return batch


class Delay(ConnectorV2):
    """Adds the previous observation, which it keeps in shared_data by episode and agent."""

    def __call__(self, *, batch, episodes, shared_data, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            key = episode.multi_agent_episode_id or episode.id_, episode.agent_id
            seen = episode.get_observations(-1)
            episode.set_observations(new_data=seen + shared_data.get(key, 0), at_indices=-1)
            shared_data[key] = seen
        return batch


SEEN_ACTIONS = {}  # by agent


class Spy(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        for episode in filter(len, self.single_agent_episode_iterator(episodes)):
            SEEN_ACTIONS.setdefault(episode.agent_id, []).append(episode.get_actions(-1))
        return batch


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


class Cycle(RLModule):
    """Counts its own moves."""

    moves = 0

    def _forward(self, batch, **kwargs):
        self.moves += 1
        return {Columns.ACTIONS: np.full(len(batch[Columns.OBS]), self.moves % 4)}


class Scheduled(RLModule):
    """Explores by the steps that training has sampled."""

    def _forward(self, batch, t=0, **kwargs):
        return {Columns.ACTIONS: np.full(len(batch[Columns.OBS]), min(t // 12, 3))}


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


class SumOfParts(TorchModelV2, torch.nn.Module):
    """Takes observations of any structure, and depends on their order and their dtype."""

    def __init__(self, observation_space, action_space, outputs, config, name):
        TorchModelV2.__init__(self, observation_space, action_space, outputs or 4, config, name)
        torch.nn.Module.__init__(self)
        self.layer = torch.nn.Linear(3, self.num_outputs)

    def forward(self, inputs, state, lengths):
        parts = [
            part.reshape(len(part), -1) * (0.5 if part.is_floating_point() else 0.25)
            for part in tree.flatten(inputs["obs"])
        ]
        flat = torch.cat(parts, dim=1).float()
        waves = torch.sin(torch.arange(3.0 * flat.shape[1])).reshape(-1, 3) / flat.shape[1]
        self.out = self.layer(torch.tanh(flat @ waves))
        return self.out, state

    def value_function(self):
        return self.out.sum(dim=1)


class Contrarian(PPOTorchPolicy):
    def action_distribution_fn(self, model, *, obs_batch, state_batches, seq_lens=None, **kwargs):
        logits, state = model(obs_batch, state_batches, seq_lens)
        return -logits, self.dist_class, state


ModelCatalog.register_custom_model("sum_of_parts", SumOfParts)
