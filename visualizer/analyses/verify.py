"""`verify` compares our play with that of RLlib's own sampler."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from visualizer.analyses.command import Command
from visualizer.errors import UserError, listed
from visualizer.options.declaration import Options, option
from visualizer.options.playing import MAX_EPISODES
from visualizer.render.summary import Summary
from visualizer.rllib.comparison import Findings

if TYPE_CHECKING:
    from visualizer.loading.run import LoadedRun

_COLUMNS = ("", "ours", "RLlib's")


@dataclass(repr=False)
class Verification(Findings):
    """How our env and our policies compare with RLlib's own sampler.

    Attributes:
        ray_version: The Ray that restored the run.
        actions: How many actions were compared, on RLlib's observations.
        agreeing: How many of them agree, in policy, action and action probabilities.
        first_disagreement: The episode, step, agent and both outputs; None if all agree.
        random_policies: The policies that are left out, since they act at random even with
            exploration off.
        env_difference: The episode, the step, what differs and both values, where our env first
            differs from RLlib's; None if it never does.
        env_left_out: Why the envs could not be compared. It is empty if they were.
    """

    def summaries(self) -> list[Summary]:
        """Return the short tables that the command prints."""
        return [self._of_actions(), self._of_envs()]

    def _of_actions(self) -> Summary:
        title = f"{self.agreeing:,} of {self.actions:,} actions agree with RLlib {self.ray_version}"
        note = ""
        if self.random_policies:
            note = (
                "These policies are left out, since they act at random: "
                f"{listed(self.random_policies)}."
            )
        if not (first := self.first_disagreement):
            return Summary(title, (), [], note=note)
        sides = (first.ours, first.rllibs)
        rows = [
            ["policy", *(side.policy or "-" for side in sides)],
            ["action", *(side.action or "none" for side in sides)],
            [
                "probabilities",
                *(" ".join(f"{p:.4f}" for p in s.probabilities or ()) or "-" for s in sides),
            ],
        ]
        place = f"episode {first.episode}, step {first.step}, agent {first.agent}"
        title += f". The first that does not: {place}"
        return Summary(title, _COLUMNS, rows, text_columns=3, note=note)

    def _of_envs(self) -> Summary:
        if first := self.env_difference:
            title = f"Our env differs from RLlib's in episode {first.episode}, step {first.step}"
            return Summary(
                title, _COLUMNS, [[first.what, first.ours, first.rllibs]], text_columns=3
            )
        if self.env_left_out:
            title = f"The env was not compared, since {self.env_left_out}"
            return Summary(title, (), [], note="Our policies were shown RLlib's observations.")
        title = (
            "The envs agree in observations, rewards, the order of actions and each episode's end"
        )
        return Summary(title, (), [])

    def __repr__(self) -> str:
        return "\n".join(each.text() for each in self.summaries())


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options, group="Play"):
    """The options of `verify`."""

    episodes: int = option(3, "How many episodes to compare.", least=1, most=MAX_EPISODES)
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**31)
    horizon: int = option(1000, "Compare at most this many steps of each episode.", least=1)


COMMAND = Command(
    package=__name__,
    help="Compare our env and our policies with those of the installed RLlib.\n\nThe exit status "
    "is 1 if they differ.",
    options=VerifyOptions,
    loading={"self_check": False},
)


def perform(run: "LoadedRun", options: VerifyOptions) -> Verification:
    """Let RLlib play episodes, play the same with our own env and policies, and compare."""
    from visualizer.loading.verification import verify  # imports RLlib

    run.require_own_policies("verify", takes_members=True)
    findings = verify(run, range(options.seed, options.seed + options.episodes), options.horizon)
    if not findings.actions:
        raise UserError("No action could be compared: every agent acts at random, or none acts.")
    return Verification(**vars(findings))
