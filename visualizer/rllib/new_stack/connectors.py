"""Rebuild a run's own connectors, with their state."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_pipeline_v2 import ConnectorPipelineV2
from ray.rllib.connectors.env_to_module import (
    AgentToModuleMapping,
    EnvToModulePipeline,
    MeanStdFilter,
    NumpyToTensor,
)
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline
from ray.rllib.utils.filter import RunningStat

from visualizer.adapters.wrappers import OneEnvAsVector
from visualizer.core import Space
from visualizer.errors import UserError, listed
from visualizer.policies.mapping import PolicyMapping
from visualizer.rllib.checkpoints.read import CONSTRUCTOR, constructor_of
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict, read_pickle
from visualizer.rllib.filters import Statistics, check_counted
from visualizer.rllib.overrides import find_overrides
from visualizer.rllib.ray_internals import filters_of, freeze_filter
from visualizer.rllib.rebuild import ForeignBytecode, rebuild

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
_LAST_PIECES = ("NormalizeAndClipActions", "ListifyDataForVectorEnv")


@dataclass(frozen=True)
class Connectors:
    """Makes the connectors that a run added to one of its two pipelines."""

    root: Path
    config: Mapping[str, Any]
    direction: str  # "env_to_module" or "module_to_env"
    modules: Sequence[ModuleType]
    mapping: PolicyMapping
    iteration: int | None

    @property
    def folder(self) -> Path:
        """Where the checkpoint keeps this pipeline."""
        # If training had no local env runner, the connectors lie at the top of the checkpoint.
        inner = self.root / "env_runner" / f"{self.direction}_connector"
        return inner if inner.is_dir() else self.root / inner.name

    @property
    def are_added(self) -> bool:
        """Whether the run added any connectors of its own."""
        return isinstance(self.config.get(f"_{self.direction}_connector"), Pickled)

    @cached_property
    def is_rearranged(self) -> bool:
        """Whether the user's code changed the pipeline after RLlib had put it together."""
        builder = f"build_{self.direction}_connector"
        if not ((self.folder / CONSTRUCTOR).exists() and self._is_built_with_defaults):
            return False
        if find_overrides(self.config.get("class"), [builder], self.modules).methods:
            return True
        names = [entry[0].kind for entry in self._listing()]
        own = [place for place, name in enumerate(names) if name not in _DEFAULT_PIECES]
        before = names[: max(own, default=0)]
        if self.direction == "module_to_env":
            after = names[min(own, default=len(names)) :]
            misplaced = {*after} - {*_LAST_PIECES} | {*before} & {*_LAST_PIECES}
        else:
            misplaced = {*before}
        return bool(own) and (not self.are_added or not misplaced.isdisjoint(_DEFAULT_PIECES))

    @property
    def lacks_defaults(self) -> bool:
        """Whether RLlib's default connectors have to be added to what `build` gives."""
        return self._is_built_with_defaults and not self.is_rearranged

    @property
    def _is_built_with_defaults(self) -> bool:
        return bool(self.config.get(f"add_default_connectors_to_{self.direction}_pipeline", True))

    def trained_spaces(self) -> tuple[Space | None, Space | None]:
        """The env's observation and action space, as training saw them."""
        if not (self.folder / CONSTRUCTOR).exists():
            return None, None
        observations, actions = rebuild(constructor_of(self.folder)[1], self.modules)
        return observations, actions

    def build(self, observations: Space, actions: Space, env: Any) -> Any:
        """Make the pipeline for these spaces, and restore its state. `env` may be None."""
        pipeline_class = (
            EnvToModulePipeline if self.direction == "env_to_module" else ModuleToEnvPipeline
        )
        pieces = self._pieces(observations, actions, env)
        pipeline = pipeline_class(observations, actions, connectors=pieces)
        self._restore(pipeline, self.folder)
        return pipeline

    def _pieces(self, observations: Space, actions: Space, env: Any) -> list[Any]:
        if self.is_rearranged:
            return self._listed_pieces()
        if not self.are_added:
            return []
        try:
            factory = rebuild(self.config[f"_{self.direction}_connector"], self.modules)
        except ForeignBytecode:
            if not (self.folder / CONSTRUCTOR).exists():
                raise
            return self._listed_pieces()
        vector_env = OneEnvAsVector(env, observations, actions)
        spaces = dict.fromkeys(("__env__", "__env_single__"), (observations, actions))
        arguments = [vector_env, spaces, "cpu"][: 3 if self.direction == "env_to_module" else 2]
        try:
            inspect.signature(factory).bind(*arguments)
        except TypeError:  # the signature of Ray 2.40
            arguments = arguments[:1]
        try:
            made = factory(*arguments)
        except AttributeError:
            if env is not None or not (self.folder / CONSTRUCTOR).exists():
                raise
            # The factory inspects the env, but the run was loaded without one.
            return self._listed_pieces()
        return list(made) if isinstance(made, list | tuple) else [made]

    def _listed_pieces(self) -> list[Any]:
        """Rebuild the connectors from the classes and arguments that the pipeline stores."""
        listing = self._listing()
        if self.lacks_defaults:
            listing = [entry for entry in listing if entry[0].kind not in _DEFAULT_PIECES]
        return [self._listed_piece(*entry) for entry in listing]

    def _listing(self) -> list[Any]:
        return list(constructor_of(self.folder)[2].get("connectors") or ())

    def _listed_piece(self, stored_class: Pickled, args: Any, kwargs: Any) -> Any:
        if stored_class.kind == "NumpyToTensor":  # Its arguments may name a GPU.
            return NumpyToTensor()
        if stored_class.kind == "AgentToModuleMapping":  # Its mapping may not be the one in use.
            return AgentToModuleMapping(
                rl_module_specs=set(self.mapping.policies),
                agent_to_module_mapping_fn=lambda agent, _: self.mapping.choose(agent, 0, [agent]),
            )
        cls, args, kwargs = rebuild((stored_class, args, kwargs), self.modules)
        return cls(*args, **kwargs)

    def _restore(self, pipeline: Any, folder: Path) -> None:
        names = [type(piece).__name__ for piece in pipeline.connectors]
        for name, piece in zip(names, pipeline.connectors, strict=True):
            path = folder / name / "state.pkl"
            if isinstance(piece, ConnectorPipelineV2):
                self._restore(piece, path.parent)
            elif isinstance(piece, MeanStdFilter):
                _restore_filter(piece, path, self.mapping, self.iteration)
            elif path.exists():
                piece.set_state(rebuild(read_pickle(path), self.modules))
            if names.count(name) > 1 and path.exists():
                warnings.warn(
                    f"The run has several {name} connectors, but RLlib saved the state of the last "
                    "only. All get that state, as they would in RLlib.",
                    stacklevel=2,
                )


def _restore_filter(
    piece: Any, path: Path, mapping: PolicyMapping, trained_for: int | None
) -> None:
    state, place = as_dict(read_pickle(path)), f"The observation filter in {path}"
    freeze_filter(piece)
    upgraded, counts = {}, []
    for agent in filters_of(piece):
        sources = mapping.trained_like(agent, state)
        if not sources:
            raise UserError(
                f"{place} has statistics for {listed(list(state))}, but none for agent "
                f"{agent!r} or its policy. Play with the agents that were trained."
            )
        leaves = zip(*(state[source]["running_stats"] for source in sources), strict=True)
        parts = [[Statistics.read(each, place) for each in leaf] for leaf in leaves]
        merged = [Statistics.pooled(part) if len(part) > 1 else part[0] for part in parts]
        counts.append(merged[0].count)
        upgraded[agent] = {**state[sources[0]], "running_stats": list(map(_current, merged))}
    check_counted(counts, trained_for)
    piece.set_state(upgraded)
    if new := [agent for agent in upgraded if agent not in state]:
        warnings.warn(
            f"Training never saw {listed(new)}. Their observations are normalised with the pooled "
            "statistics of the trained agents that share their policy.",
            stacklevel=2,
        )


def _current(statistics: Statistics) -> Any:
    """Return the statistics under the names that the installed RLlib reads."""
    running = RunningStat(statistics.mean.shape)
    running.num_pushes, running.mean_array = statistics.count, np.array(statistics.mean)
    running.sum_sq_diff_array = np.array(statistics.squares)
    return running.to_state()
