"""What differs between the two published editions of the games."""

from typing import NamedTuple


class Edition(NamedTuple):
    """The rules that differ between editions.

    Bearings and turns count quarter turns to the right.
    """

    # the directions of actions 0 to 3, relative to the way the agent faces
    step_bearing: tuple[int, int, int, int]
    turn: tuple[int, int]  # the turns of actions 5 and 6
    # how often np.rot90 turns the view, for each way the agent can face
    view_turns: tuple[int, int, int, int]
    first_color: tuple[int, int, int]  # of agent-0
    views_show_beams: bool
    reset_shows_agents: bool
    # whether the order is drawn anew on each step, instead of being the agents' order
    shuffles_beams: bool
    reports_others: bool  # whether an observation is a dict, with the others' actions


EDITIONS = {
    2019: Edition(
        step_bearing=(1, 3, 0, 2),
        turn=(3, 1),
        view_turns=(1, 2, 3, 0),
        first_color=(159, 67, 255),
        views_show_beams=True,
        reset_shows_agents=True,
        shuffles_beams=False,
        reports_others=False,
    ),
    2020: Edition(
        step_bearing=(3, 1, 0, 2),
        turn=(1, 3),
        view_turns=(0, 3, 2, 1),
        first_color=(0, 0, 255),
        views_show_beams=False,
        reset_shows_agents=False,
        shuffles_beams=True,
        reports_others=True,
    ),
}
