"""The outcome of comparing our actions with RLlib's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from visualizer.errors import listed
from visualizer.render.summary import Summary


class Choice(NamedTuple):
    """What one side did with an observation."""

    policy: str | None
    action: str | None  # as JSON; None if it did not act
    probabilities: list[float] | None = None


class Disagreement(NamedTuple):
    """A step on which the two sides differ."""

    episode: int
    step: int
    agent: str
    ours: Choice
    rllibs: Choice


@dataclass
class Verification:
    """How many of our actions are those of RLlib's own sampler, on the same observations.

    Attributes:
        ray_version: The installed Ray, which restored the run.
        actions: How many actions were compared.
        agreeing: How many of them agree, in policy, action and action probabilities.
        first_disagreement: The episode, step, agent and both outputs; None if all agree.
        random_policies: The policies that are left out, since they act at random even with
            exploration off.
    """

    ray_version: str
    actions: int = 0
    agreeing: int = 0
    first_disagreement: Disagreement | None = None
    random_policies: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether actions were compared, and all agree."""
        return self.agreeing == self.actions > 0

    def summaries(self) -> list[Summary]:
        """Return the short table that the command prints."""
        title = f"{self.agreeing:,} of {self.actions:,} actions agree with RLlib {self.ray_version}"
        note = ""
        if self.random_policies:
            note = (
                "These policies are left out, since they act at random: "
                f"{listed(self.random_policies)}."
            )
        if not (first := self.first_disagreement):
            return [Summary(title, (), [], note=note)]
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
        return [Summary(title, ("", "ours", "RLlib's"), rows, text_columns=3, note=note)]

    def __repr__(self) -> str:
        return self.summaries()[0].text()
