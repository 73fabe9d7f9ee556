"""RLlib's episode objects, which its connectors read, kept in step with the lanes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space, normalize_action

from visualizer.core import SINGLE_AGENT, AgentId, Step
from visualizer.rllib.new_stack.pipelines import Pipelines
from visualizer.spaces.batches import to_batch, to_column, with_dtypes

# An episode object keeps every step. It is cut from time to time, unless a connector of the user's
# could tell.
CUT_EVERY, LOOKBACK = 1000, 100

ByAgent = dict[AgentId, Any]


class _QuickEpisode(MultiAgentEpisode):  # type: ignore[misc]
    """RLlib's episode, without two slow pieces of work that it would do on every step."""

    observed: Iterable[AgentId] = ()  # the agents that got an observation on the latest step

    def get_agents_to_act(self) -> set[AgentId]:
        """Return the same agents as RLlib does, without looking up their observations."""
        own = self.agent_episodes
        return {agent for agent in self.observed if agent in own and not own[agent].is_done}

    def validate(self) -> None:
        """Skip RLlib's check of its own bookkeeping, which it would repeat after every step."""


class LaneEpisode:
    """One lane as a SingleAgentEpisode or MultiAgentEpisode."""

    def __init__(self, pipelines: Pipelines, choose_policy: Callable[[AgentId], str]) -> None:
        """`choose_policy` maps an agent of this episode."""
        self._pipelines = pipelines
        self.outputs: dict[str, ByAgent] = {}  # the outputs of the last decision, by column
        env_to_module = pipelines.env_to_module
        observations, actions = (
            env_to_module.input_observation_space,
            env_to_module.input_action_space,
        )
        if pipelines.is_multi_agent:
            self.episode = _QuickEpisode(
                observation_space=dict(observations.spaces),
                action_space=dict(actions.spaces),
                agent_to_module_mapping_fn=lambda agent, _: choose_policy(agent),
            )
        else:
            self.episode = SingleAgentEpisode(observation_space=observations, action_space=actions)

    def add(self, step: Step, lane: int) -> None:
        """Add what `step` holds for `lane`, with the outputs of the last decision."""
        agents = step.agents.items()
        observations = {
            agent: agent_step.observation_in(lane)
            for agent, agent_step in agents
            if agent_step.observed[lane]
        }
        if not self._pipelines.is_multi_agent:  # RLlib steps these through a vector env.
            space = self._pipelines.env_to_module.input_observation_space
            batch = with_dtypes(space, to_batch(space, [observations[SINGLE_AGENT]]))
            observations[SINGLE_AGENT] = to_column(space, batch, 1)[0]
        self._note_overridden_actions(step, lane)
        infos = {agent: step.agents[agent].info(lane) for agent in observations}
        if step.time == 0 and self._pipelines.is_multi_agent:
            self.episode.add_env_reset(observations=observations, infos=infos)
        elif step.time == 0:
            self.episode.add_env_reset(observations[SINGLE_AGENT], infos[SINGLE_AGENT])
        else:
            rewards = {
                agent: float(agent_step.reward[lane])
                for agent, agent_step in agents
                if agent_step.present[lane]
            }
            left = {agent: True for agent, agent_step in agents if agent_step.left[lane]}
            self._add_step(observations, rewards, infos, left)
        if step.time and step.time % CUT_EVERY == 0 and not self._pipelines.own_pieces:
            lookback = max(LOOKBACK, self._pipelines.config.get("episode_lookback_horizon", 0))
            self.episode = self.episode.cut(len_lookback_buffer=lookback)
        if isinstance(self.episode, _QuickEpisode):
            self.episode.observed = list(observations)

    def _note_overridden_actions(self, step: Step, lane: int) -> None:
        """Record the actions that other sources took for these agents.

        Connectors may read them.
        """
        actions = self.outputs.get(Columns.ACTIONS, {})
        for agent, (lanes, taken) in step.overridden.items():
            if lanes[lane] and agent in actions:
                actions[agent] = taken[lane]
                if self._pipelines.config.get("normalize_actions", True):
                    spaces = self._pipelines.env_to_module.input_action_space
                    space = spaces[agent] if self._pipelines.is_multi_agent else spaces
                    actions[agent] = normalize_action(
                        taken[lane], get_base_struct_from_space(space)
                    )

    def _add_step(
        self, observations: ByAgent, rewards: ByAgent, infos: ByAgent, left: Mapping[AgentId, bool]
    ) -> None:
        outputs, self.outputs = self.outputs, {}
        actions = outputs.pop(Columns.ACTIONS, {})
        extras = {
            agent: {column: values[agent] for column, values in outputs.items() if agent in values}
            for agent in actions
        }
        parts = (observations, actions, dict.fromkeys(actions, 0.0) | rewards, infos)
        if self._pipelines.is_multi_agent:
            self.episode.add_env_step(*parts, terminateds=left, extra_model_outputs=extras)
        else:
            only = (part[SINGLE_AGENT] for part in parts)
            self.episode.add_env_step(*only, extra_model_outputs=extras[SINGLE_AGENT])
