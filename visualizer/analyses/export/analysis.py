"""Build a graph for each policy, check it, and write the files."""

import json
import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import onnx

from visualizer.analyses.export import EXPORT_FILE, ExportOptions, ExportResult
from visualizer.analyses.export.check import Agreement, check, check_draws
from visualizer.analyses.export.export_plan import ExportPlan, Role
from visualizer.analyses.export.graph import build_graph
from visualizer.analyses.export.returns import returns_by_mode
from visualizer.analyses.running import files_implied_by
from visualizer.core import AgentId
from visualizer.errors import ExportMismatch, NotExportable, UserError
from visualizer.loading.run import LoadedRun
from visualizer.portable.envs.layers import layers
from visualizer.rllib.policy_set import PolicySet
from visualizer.storage.save_dir import Claim, open_save_dir
from visualizer.system.files import TemporaryFolder, atomic_file
from visualizer.system.tuning import one_thread

_FORMAT_VERSION = 1
_WAY_OUT = "Run.actor plays any policy from Python, as docs/python.md shows."
_MEANINGS = {
    "observation": "The observation as the env gives it.",
    "state": "All that the agent remembers. Give zeros at an episode's start, and then state_out.",
    "reward": "What the agent was paid since its last action.",
    "action": "The action, as the env takes it: drawn if `samples` is true, and else the best.",
    "state_out": "The state for the agent's next decision.",
    "probabilities": "The probability of each action.",
    "value": "The critic's estimate, or the highest Q value.",
}
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # on Windows


@dataclass
class _Graphs:
    """The graphs that were built and checked so far, by file name."""

    graphs: dict[str, onnx.ModelProto] = field(default_factory=dict)
    entries: dict[str, dict[str, Any]] = field(default_factory=dict)
    files: dict[tuple[AgentId, str], str] = field(default_factory=dict)  # by agent and policy

    def add(self, export_plan: ExportPlan, policy: str) -> None:
        """Add all graphs of a policy, or none."""
        roles = export_plan.roles(policy)
        for role, (graph, agreement) in zip(roles, list(map(_checked_graph, roles)), strict=True):
            label = policy if len(roles) == 1 else f"{policy}-{role.agents[0]}"
            name = file_name(label, self.graphs)
            self.graphs[name], self.entries[name] = graph, describe(graph, role, agreement)
            self.files |= {(agent, policy): name for agent in role.agents}


def _checked_graph(role: Role) -> tuple[onnx.ModelProto, Agreement]:
    """Check the network by its best actions, which must be equal, and then any draws."""

    def checked(*, row_by_row: bool) -> tuple[onnx.ModelProto, Agreement]:
        graph, best = build_graph(replace(role.decider, samples=False), row_by_row=row_by_row)
        agreement = check(graph, best, role.trajectories)
        if role.decider.samples:
            with warnings.catch_warnings(action="ignore"):  # The first graph has given them.
                graph, drawing = build_graph(role.decider, row_by_row=row_by_row)
            check_draws(graph, drawing, role.trajectories[0])
        return graph, agreement

    try:
        return checked(row_by_row=False)
    except (NotExportable, ExportMismatch):  # The network may have kept the trace's batch size.
        return checked(row_by_row=True)


def perform(run: LoadedRun, options: ExportOptions) -> ExportResult:
    """Write each policy that can be a graph. If any graph decides wrongly, write nothing."""
    run.require_own_policies("export", takes_members=True)
    if run.policies is None:
        raise UserError("Only a checkpoint's policies can be exported. Give a run as RESULT.")
    built, refused = _Graphs(), {}
    with one_thread():
        export_plan = ExportPlan(run, run.policies, options)
        for policy in run.policies.checkpoint.policies:
            try:
                built.add(export_plan, policy)
            except NotExportable as error:
                refused[policy] = f"Policy {policy!r} cannot be exported, because {error}."
    if not built.graphs:
        raise UserError(" ".join([*refused.values(), _WAY_OUT]))
    for reason in refused.values():
        warnings.warn(f"{reason} {_WAY_OUT}", stacklevel=2)
    seats = export_plan.first_policies().items()
    info = {
        "format_version": _FORMAT_VERSION,
        "source": _source(run, run.policies),
        "agents": {str(seat[0]): built.files[seat] for seat in seats if seat in built.files},
        "groups": {str(group): list(map(str, each)) for group, each in export_plan.groups.items()},
        "files": built.entries,
        "refused": refused,
        "notes": _notes(run, export_plan),
        "returns": returns_by_mode(run, run.policies, options) if run.env_if_loaded else None,
    }
    return _write(built.graphs, info, options)


def _source(run: LoadedRun, policies: PolicySet) -> dict[str, Any]:
    """Say where the graphs come from. They are made for sharing, so no path is given."""
    facts = {k: v for k, v in policies.description.items() if k not in ("path", "self_check")}
    return {
        "run": run.trial.path.name if run.trial else None,
        "checkpoint": facts,
        "exported_by": f"visualize-rllib {metadata.version('visualize-rllib')}",
    }


def _notes(run: LoadedRun, export_plan: ExportPlan) -> list[str]:
    if run.env_if_loaded is None:
        return [
            "There was no env, so the graphs were checked on random samples of the observation "
            "space. Give the env to check them on real episodes."
        ]
    kinds = map(type, layers(export_plan.env.example))
    if wrappers := [each.__name__ for each in kinds if each.__module__.endswith("atari_wrappers")]:
        return [
            f"RLlib wraps this game in {', '.join(wrappers)}. These wrappers are part of the env "
            "and not of the graph, so wrap your env in the same way."
        ]
    return []


def _write(
    graphs: Mapping[str, onnx.ModelProto], info: dict[str, Any], options: ExportOptions
) -> ExportResult:
    temporary = None if options.save_dir else TemporaryFolder()
    place = temporary.path if temporary else options.save_dir
    assert place
    # They are listed at once, since a full disk may keep run.json from being written again.
    files = sorted([*graphs, EXPORT_FILE])
    description = {"command": "export", "files": files}
    claim = Claim(description, files.__contains__, files_implied_by, options.overwrite)
    with open_save_dir(place, claim) as saved:
        for name, graph in graphs.items():
            facts = {"source": info["source"], "notes": info["notes"], **info["files"][name]}
            onnx.helper.set_model_props(graph, {k: json.dumps(v) for k, v in facts.items()})
            with atomic_file(saved.path / name) as partial:
                partial.write_bytes(graph.SerializeToString())
        with atomic_file(saved.path / EXPORT_FILE) as partial:
            partial.write_text(json.dumps(info, indent=2) + "\n")
    return ExportResult(saved.path, temporary)


def file_name(label: str, taken: Collection[str]) -> str:
    """Return a name that is safe on any system, and differs from `taken` in more than case."""
    stem = re.sub(r"[^\w-]+", "_", label).strip("_-")[:50] or "policy"
    stem += "_" * bool(_RESERVED.fullmatch(stem))
    names = (f"{stem}{f'-{n}' if n > 1 else ''}.onnx" for n in range(1, len(taken) + 2))
    return next(name for name in names if name.casefold() not in map(str.casefold, taken))


def describe(graph: onnx.ModelProto, role: Role, agreement: Agreement) -> dict[str, Any]:
    """Return a graph's entry in export.json."""
    return {
        "policy": role.decider.policy,
        "samples": role.decider.samples,
        "inputs": _ports(graph.graph.input),
        "outputs": _ports(graph.graph.output),
        "check": {
            "on": "samples of the space" if role.is_sampled else "episodes",
            **vars(agreement),
        },
    }


def _ports(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, Mapping[str, Any]]:
    return {
        port.name: {
            "dtype": onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name,
            "shape": [each.dim_param or each.dim_value for each in port.type.tensor_type.shape.dim],
            "meaning": _MEANINGS[port.name.partition(".")[0]],
        }
        for port in ports
    }
