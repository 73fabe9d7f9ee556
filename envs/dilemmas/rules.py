"""The rules of both games, compiled with numba.

They are all in this one file, because numba's cache notices changes only in the file
of the function it holds. Functions below `reset` and `step` work on one episode.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dilemmas.board import APPLE, CLEANING_BEAM, EMPTY, PENALTY_BEAM, RIVER, WALL, WASTE
from dilemmas.compiling import compiled
from dilemmas.editions import Edition

Array = NDArray[Any]

FIRST_TURN, FIRE, CLEAN = 5, 7, 8
ROW_STEP, COLUMN_STEP = (-1, 0, 1, 0), (0, 1, 0, -1)  # north, east, south, west
BEAM_LENGTH, FIRING_COST, HIT_COST = 5, 1, 50
HARVEST_GROWTH = (0.0, 0.005, 0.02, 0.05)  # by the number of apples among the 8 neighbours
CLEANUP_GROWTH, DEPLETION, WASTE_CHANCE = 0.05, 0.4, 0.5
NOBODY = -1
REWARD, TAGGED, FIRED, CLEANED = range(4)


class World(NamedTuple):
    """What all episodes share."""

    start: Array  # [H, W]
    apple_sites: Array  # [sites, 2]
    river_sites: Array  # [sites, 2]
    spawn_points: Array  # [points, 2]
    edition: Edition
    is_cleanup: bool
    grows: bool


class State(NamedTuple):
    """All that changes in B episodes of N agents."""

    cells: Array  # [B, H, W] letters, without agents
    position: Array  # [B, N, 2] row, column
    facing: Array  # [B, N]
    stream: Array  # [B, 1] each episode's random state
    beam_order: Array  # [B, N] the agents, in the order in which they last fired
    beams: Array  # [B, H, W] letters, of the last step
    hits: Array  # [B, N, N] whether the first agent's beam hit the second, in the last step


@compiled
def reset(world: World, state: State) -> None:
    """Place and turn the agents of every lane at random."""
    occupant = np.empty(world.start.shape, np.int32)
    for lane in range(len(state.cells)):
        cells, position, stream = state.cells[lane], state.position[lane], state.stream[lane]
        _spawn(world.spawn_points, position, state.facing[lane], stream)
        _locate(position, occupant)
        _grow(world, cells, occupant, stream)


@compiled
def step(world: World, state: State, actions: Array, live: Array, events: Array) -> None:
    """Advance the live lanes. `actions` is [N, B], and `events` [4, N, B] must arrive zeroed."""
    occupant = np.empty(world.start.shape, np.int32)
    claimant = np.empty(world.start.shape, np.int32)
    for lane in range(len(live)):
        if not live[lane]:
            continue
        cells, position, facing = state.cells[lane], state.position[lane], state.facing[lane]
        chosen, outcome, stream = actions[:, lane], events[:, :, lane], state.stream[lane]
        beams, order = state.beams[lane], state.beam_order[lane]
        _move(world.edition, cells, position, facing, chosen, occupant, claimant, stream)
        _eat(cells, position, outcome)
        if world.edition.shuffles_beams:
            _shuffle(order, stream)
        _fire(cells, position, facing, chosen, order, occupant, beams, state.hits[lane], outcome)
        _grow(world, cells, occupant, stream)


@compiled
def _uniform(stream: Array) -> float:
    """Return the next number in [0, 1) of a SplitMix64 sequence."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def _shuffle(values: Array, stream: Array) -> None:
    for place in range(len(values) - 1):
        pick = place + int(_uniform(stream) * (len(values) - place))
        values[place], values[pick] = values[pick], values[place]


@compiled
def _spawn(points: Array, position: Array, facing: Array, stream: Array) -> None:
    free = np.arange(len(points))
    for agent in range(len(position)):
        pick = agent + int(_uniform(stream) * (len(points) - agent))
        free[agent], free[pick] = free[pick], free[agent]
        position[agent, 0], position[agent, 1] = points[free[agent], 0], points[free[agent], 1]
        facing[agent] = int(_uniform(stream) * 4)


@compiled
def _locate(position: Array, occupant: Array) -> None:
    occupant.fill(NOBODY)
    for agent in range(len(position)):
        occupant[position[agent, 0], position[agent, 1]] = agent


@compiled
def _move(
    edition: Edition,
    cells: Array,
    position: Array,
    facing: Array,
    actions: Array,
    occupant: Array,
    claimant: Array,
    stream: Array,
) -> None:
    _locate(position, occupant)
    target = _turn_and_aim(edition, cells, position, facing, actions)
    moves = _settle_claims(position, target, claimant, stream)
    _block(position, target, moves, occupant, claimant)
    for agent in range(len(position)):
        if moves[agent]:
            position[agent, 0], position[agent, 1] = target[agent, 0], target[agent, 1]
    _locate(position, occupant)


@compiled
def _turn_and_aim(
    edition: Edition, cells: Array, position: Array, facing: Array, actions: Array
) -> Array:
    target = position.copy()
    for agent, action in enumerate(actions):
        if action < len(edition.step_bearing):
            bearing = (facing[agent] + edition.step_bearing[action]) % 4
            row = position[agent, 0] + ROW_STEP[bearing]
            column = position[agent, 1] + COLUMN_STEP[bearing]
            if cells[row, column] != WALL:
                target[agent, 0], target[agent, 1] = row, column
        elif FIRST_TURN <= action < FIRE:
            facing[agent] = (facing[agent] + edition.turn[action - FIRST_TURN]) % 4
    return target


@compiled
def _settle_claims(position: Array, target: Array, claimant: Array, stream: Array) -> Array:
    """Give each wanted cell to the agent that drew the best lot.

    Return which agents hold a claim.
    """
    claimant.fill(NOBODY)
    moves, lots = np.zeros(len(position), np.bool_), np.empty(len(position))
    for agent in range(len(position)):
        row, column, lots[agent] = target[agent, 0], target[agent, 1], _uniform(stream)
        rival = claimant[row, column]
        stays = row == position[agent, 0] and column == position[agent, 1]
        if stays or (rival != NOBODY and lots[rival] > lots[agent]):
            continue
        if rival != NOBODY:
            moves[rival] = False
        claimant[row, column], moves[agent] = agent, True
    return moves


@compiled
def _block(position: Array, target: Array, moves: Array, occupant: Array, claimant: Array) -> None:
    """Stop agents that would swap places, and then every agent queued behind one that stays."""
    for agent in range(len(position)):
        ahead = occupant[target[agent, 0], target[agent, 1]]
        if ahead != NOBODY and occupant[target[ahead, 0], target[ahead, 1]] == agent:
            moves[agent] = False
    for agent in range(len(position)):
        behind = NOBODY if moves[agent] else claimant[position[agent, 0], position[agent, 1]]
        while behind != NOBODY and moves[behind]:
            moves[behind] = False
            behind = claimant[position[behind, 0], position[behind, 1]]


@compiled
def _eat(cells: Array, position: Array, outcome: Array) -> None:
    for agent in range(len(position)):
        if cells[position[agent, 0], position[agent, 1]] == APPLE:
            cells[position[agent, 0], position[agent, 1]] = EMPTY
            outcome[REWARD, agent] += 1


@compiled
def _fire(
    cells: Array,
    position: Array,
    facing: Array,
    actions: Array,
    order: Array,
    occupant: Array,
    beams: Array,
    hits: Array,
    outcome: Array,
) -> None:
    beams.fill(0)
    hits.fill(False)
    for agent in order:
        action = actions[agent]
        if action < FIRE:
            continue
        if action == FIRE:
            outcome[REWARD, agent] -= FIRING_COST
            outcome[FIRED, agent] = 1
        beam = PENALTY_BEAM if action == FIRE else CLEANING_BEAM
        for turns in (0, 1, 3):  # The three lanes start ahead and on either side.
            bearing = (facing[agent] + turns) % 4
            start = (
                position[agent, 0] + ROW_STEP[bearing],
                position[agent, 1] + COLUMN_STEP[bearing],
            )
            row, column = _trace(cells, occupant, beams, beam, start, facing[agent])
            if beam == PENALTY_BEAM and occupant[row, column] != NOBODY:
                outcome[REWARD, occupant[row, column]] -= HIT_COST
                outcome[TAGGED, occupant[row, column]] = 1
                hits[agent, occupant[row, column]] = True
            elif beam == CLEANING_BEAM and cells[row, column] == WASTE:
                cells[row, column] = RIVER
                outcome[CLEANED, agent] += 1


@compiled
def _trace(
    cells: Array, occupant: Array, beams: Array, beam: int, start: tuple[int, int], bearing: int
) -> tuple[int, int]:
    """Draw one lane of a beam. Return the cell that ended it."""
    for distance in range(BEAM_LENGTH):
        row = start[0] + distance * ROW_STEP[bearing]
        column = start[1] + distance * COLUMN_STEP[bearing]
        if cells[row, column] == WALL:
            break
        beams[row, column] = beam
        if occupant[row, column] != NOBODY or (
            beam == CLEANING_BEAM and cells[row, column] == WASTE
        ):
            break
    return row, column


@compiled
def _grow(world: World, cells: Array, occupant: Array, stream: Array) -> None:
    if world.grows and world.is_cleanup:
        _grow_cleanup(world.apple_sites, world.river_sites, cells, occupant, stream)
    elif world.grows:
        _grow_harvest(world.apple_sites, cells, occupant, stream)


@compiled
def _grow_harvest(sites: Array, cells: Array, occupant: Array, stream: Array) -> None:
    before = cells.copy()
    for site in range(len(sites)):
        row, column, draw = sites[site, 0], sites[site, 1], _uniform(stream)
        if draw >= HARVEST_GROWTH[3] or cells[row, column] != EMPTY:
            continue
        neighbours = 0
        for near_row in range(row - 1, row + 2):
            for near_column in range(column - 1, column + 2):
                neighbours += before[near_row, near_column] == APPLE
        if draw < HARVEST_GROWTH[min(neighbours, 3)] and occupant[row, column] == NOBODY:
            cells[row, column] = APPLE


@compiled
def _grow_cleanup(sites: Array, river: Array, cells: Array, occupant: Array, stream: Array) -> None:
    clean = [site for site in range(len(river)) if cells[river[site, 0], river[site, 1]] == RIVER]
    density = (len(river) - len(clean)) / max(len(river), 1)
    if density >= DEPLETION:
        return
    chance = CLEANUP_GROWTH * (1 - density / DEPLETION)
    for site in range(len(sites)):
        row, column = sites[site, 0], sites[site, 1]
        if _uniform(stream) < chance and occupant[row, column] == NOBODY:
            cells[row, column] = APPLE
    # This equals trying the cells in random order until one changes: one draw decides whether any
    # does, and a second draw which.
    if _uniform(stream) >= (1 - WASTE_CHANCE) ** len(clean):
        fouled = clean[int(_uniform(stream) * len(clean))]
        cells[river[fouled, 0], river[fouled, 1]] = WASTE
