"""Rebuild a run's own connectors, with their state."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.env_to_module import EnvToModulePipeline, MeanStdFilter
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline
from ray.rllib.utils.filter import RunningStat

from visualizer.core import Space, UserError, listed
from visualizer.loading.filters import Statistics
from visualizer.loading.pickles import Stored, as_dict, read_pickle
from visualizer.loading.revival import ForeignBytecode, revive
from visualizer.loading.saved import CONSTRUCTOR, constructor_of
from visualizer.policies.mapping import PolicyMap

_DEFAULT_PIECES = (
    "AddObservationsFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AddStatesFromEpisodesToBatch",
    "AgentToModuleMapping",
    "BatchIndividualItems",
    "NumpyToTensor",
    "GetActions",
    "TensorToNumpy",
    "UnBatchToIndividualItems",
    "ModuleToAgentUnmapping",
    "RemoveSingleTsTimeRankFromBatch",
    "NormalizeAndClipActions",
    "ListifyDataForVectorEnv",
)


def has_defaults(config: Mapping[str, Any], direction: str) -> bool:
    return bool(config.get(f"add_default_connectors_to_{direction}_pipeline", True))


@dataclass(frozen=True)
class Connectors:
    """Makes the pieces that a run added to one of its two pipelines."""

    root: Path
    config: Mapping[str, Any]
    direction: str  # "env_to_module" or "module_to_env"
    imported: Sequence[ModuleType]
    mapping: PolicyMap

    @property
    def folder(self) -> Path:
        # Without a local env runner, they lie at the checkpoint's top level.
        inner = self.root / "env_runner" / f"{self.direction}_connector"
        return inner if inner.is_dir() else self.root / inner.name

    def trained_spaces(self) -> tuple[Space | None, Space | None]:
        """The env's observation and action space, as training saw them."""
        if not (self.folder / CONSTRUCTOR).exists():
            return None, None
        observations, actions = revive(constructor_of(self.folder)[1], self.imported)
        return observations, actions

    def build(self, observations: Space, actions: Space, env: Any) -> Any:
        pipeline_class = (
            EnvToModulePipeline if self.direction == "env_to_module" else ModuleToEnvPipeline
        )
        pieces = self._pieces(observations, actions, env)
        pipeline = pipeline_class(observations, actions, connectors=pieces)
        self._restore(pipeline, self.folder)
        return pipeline

    def _pieces(self, observations: Space, actions: Space, env: Any) -> list[Any]:
        stored = self.config.get(f"_{self.direction}_connector")
        if not isinstance(stored, Stored):
            return []
        try:
            factory = revive(stored, self.imported)
        except ForeignBytecode:
            if not (self.folder / CONSTRUCTOR).exists():
                raise
            return self._listed_pieces()
        vector_env = SimpleNamespace(
            envs=[env], num_envs=1, observation_space=observations, action_space=actions
        )
        vector_env.single_observation_space, vector_env.single_action_space = observations, actions
        vector_env.unwrapped = vector_env
        spaces = dict.fromkeys(("__env__", "__env_single__"), (observations, actions))
        arguments = [vector_env, spaces, "cpu"][: 3 if self.direction == "env_to_module" else 2]
        try:
            inspect.signature(factory).bind(*arguments)
        except TypeError:  # the signature of Ray 2.40
            arguments = arguments[:1]
        made = factory(*arguments)
        return list(made) if isinstance(made, list | tuple) else [made]

    def _listed_pieces(self) -> list[Any]:
        """The pipeline also stores the class and arguments of each piece."""
        listing = constructor_of(self.folder)[2]["connectors"]
        own = [
            entry
            for entry in listing
            if entry[0].kind not in _DEFAULT_PIECES or not has_defaults(self.config, self.direction)
        ]
        return [cls(*args, **kwargs) for cls, args, kwargs in revive(own, self.imported)]

    def _restore(self, pipeline: Any, folder: Path) -> None:
        names = [type(piece).__name__ for piece in pipeline.connectors]
        for name, piece in zip(names, pipeline.connectors, strict=True):
            path = folder / name / "state.pkl"
            if isinstance(piece, ConnectorPipelineV2):
                self._restore(piece, path.parent)
            elif isinstance(piece, MeanStdFilter):
                _restore_filter(piece, path, self.mapping)
            elif path.exists():
                piece.set_state(revive(read_pickle(path), self.imported))
            if names.count(name) > 1 and path.exists():
                warnings.warn(
                    f"The run has several {name} connectors, but RLlib saved the state of the last "
                    "only. All get that state, as they would in RLlib.",
                    stacklevel=2,
                )


def _restore_filter(piece: Any, path: Path, mapping: PolicyMap) -> None:
    state, place = as_dict(read_pickle(path)), f"The observation filter in {path}"
    piece._update_stats = False
    piece._init_new_filters()
    upgraded = {}
    for agent in piece._filters:
        sources = mapping.trained_like(agent, state)
        if not sources:
            raise UserError(
                f"{place} has statistics for {listed(list(state))}, but none for agent "
                f"{agent!r} or its policy. Play with the agents that were trained."
            )
        leaves = zip(*(state[source]["running_stats"] for source in sources), strict=True)
        parts = [[Statistics.read(each, place) for each in leaf] for leaf in leaves]
        merged = [Statistics.pooled(part) if len(part) > 1 else part[0] for part in parts]
        upgraded[agent] = {**state[sources[0]], "running_stats": list(map(_current, merged))}
    piece.set_state(upgraded)
    if new := [agent for agent in upgraded if agent not in state]:
        warnings.warn(
            f"Training never saw {listed(new)}. Their observations are normalised with the pooled "
            "statistics of the trained agents that share their policy.",
            stacklevel=2,
        )


def _current(statistics: Statistics) -> Any:
    """The statistics under the names that the installed RLlib reads."""
    running = RunningStat(statistics.mean.shape)
    running.num_pushes, running.mean_array = statistics.count, np.array(statistics.mean)
    running.sum_sq_diff_array = np.array(statistics.squares)
    return running.to_state()
