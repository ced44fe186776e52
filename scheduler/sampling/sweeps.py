"""Running Gibbs sweeps on a bundle of chains, one chain in each lane of a register."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beliefmesh.base.budget import available_threads
from beliefmesh.base.elementary import exp, log
from beliefmesh.base.lanes import lanes_at, like
from beliefmesh.base.native import inner
from beliefmesh.base.team import Team
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.sampling.model import joint_cells
from beliefmesh.scheduler.sampling.program import NO_PARENT, Program, Sweep
from beliefmesh.scheduler.sampling.simd import (
    LANES,
    add_entries,
    choose,
    gather,
    lane_array,
    lane_numbers,
    offsets_in,
    uniforms,
)
from beliefmesh.scheduler.variational.tables import Indices, Reals

_LOWEST = -1e300  # stands in for the peak of a row of zeros
_WORTH_THREADS = 2e-4  # seconds for each colour
_MOST_TRACED = 1 << 14  # sweeps


class Bundle(NamedTuple):
    """LANES chains after `age` sweeps. `tally` has a row for each state, then each cell of the joint."""

    key: int
    age: int
    states: Reals
    tally: Reals


class _Job(NamedTuple):
    """Sweep number `age + i` redraws the blocks `first:end`, then copies `watched` states to `trace[i]`."""

    key: int
    age: int
    first: int
    end: int
    watched: Indices
    trace: Reals


class _Room(NamedTuple):
    states: Reals
    tally: Reals
    cliques: Reals
    spare: Reals


def advance(
    bundle: Bundle, sweep: Sweep, count: int, query: tuple[int, ...], penalty: float | None
) -> Bundle:
    """The bundle after `count` more sweeps. With a `penalty`, zeros cost that much and all else is flat."""
    if penalty is not None:
        factors = sweep.program.factors
        softened = factors._replace(log_values=np.where(factors.log_values == -np.inf, -penalty, 0.0))
        sweep = sweep._replace(program=sweep.program._replace(factors=softened))
    bundle, states = copy_of(bundle), sweep.model.offsets[-1]
    for done in range(0, count, _MOST_TRACED):
        bundle, trace = traced(bundle, sweep, min(count - done, _MOST_TRACED), np.array(query, np.int64))
        if query:
            np.add.at(bundle.tally, (states + joint_cells(sweep.model, query, trace), np.arange(LANES)), 1.0)
    return bundle


def copy_of(bundle: Bundle) -> Bundle:
    states, tally = lane_array(len(bundle.states)), lane_array(len(bundle.tally))
    states[:], tally[:] = bundle.states, bundle.tally
    return bundle._replace(states=states, tally=tally)


def traced(bundle: Bundle, sweep: Sweep, count: int, watched: Indices) -> tuple[Bundle, Reals]:
    """Sweep in place. Also returns the watched states after each sweep, as (count, watched, LANES)."""
    program, trace = sweep.program, np.empty((count, len(watched), LANES))
    job = _Job(bundle.key, bundle.age, 0, len(program.blocks) - 1, watched, trace)
    threads = min(available_threads(), max(1, int(sweep.seconds / len(sweep.stages) / _WORTH_THREADS)))
    rooms = [
        _Room(bundle.states, bundle.tally, lane_array(sweep.scratch_rows), lane_array(sweep.scratch_rows))
        for _ in range(threads)
    ]
    if threads == 1:
        _run(program, job, rooms[0])
    else:
        _run_by_colours(sweep, job, rooms)
    return bundle._replace(age=bundle.age + count), trace


def _run_by_colours(sweep: Sweep, job: _Job, rooms: list[_Room]) -> None:
    program, team = sweep.program, Team(len(rooms))
    work = program.input_steps.starts[program.blocks] + program.blocks
    cuts_by_colour = [
        np.searchsorted(work, np.linspace(work[first], work[end], team.size + 1)).tolist()
        for first, end in pairwise(sweep.stages.tolist())
    ]

    def run_share(one: _Job, cuts: list[int], thread: int) -> None:
        _run(
            program,
            one._replace(first=cuts[thread], end=cuts[thread + 1], watched=one.watched[:0]),
            rooms[thread],
        )

    for index in range(len(job.trace)):
        one = job._replace(age=job.age + index, trace=job.trace[index : index + 1])
        for cuts in cuts_by_colour:
            team.run(partial(run_share, one, cuts))
        _run(program, one._replace(first=int(sweep.stages[-1])), rooms[0])


@inner(forceinline=True)
def _size_of(program: Program, member: int) -> int:
    return (
        program.state_offsets[program.variables[member] + 1]
        - program.state_offsets[program.variables[member]]
    )


@inner(forceinline=True)
def _load(program: Program, member: int, states: Any, clique: Any) -> None:
    """Add up a member's factors, given the states outside its block. Those inside must be 0."""
    entries = program.cliques.table_starts[member + 1] - program.cliques.table_starts[member]
    for entry in range(entries):
        clique[entry] = 0.0
    factors, start = program.factors, program.input_steps.starts[member]
    for index in range(program.input_offsets[member], program.input_offsets[member + 1]):
        factor, steps = program.inputs[index], program.input_steps.places[start : start + entries]
        offsets = offsets_in(factors, program.factor_strides, factor, states)
        add_entries(factors.log_values, factors.table_starts[factor], offsets, steps, clique)
        start += entries


@inner(forceinline=True)
def _sum_out(program: Program, member: int, cliques: Any, origin: int, message: Any) -> None:
    """Turn a clique's logarithms into weights, and pass their totals to its parent."""
    starts, size, parent = program.cliques.table_starts, _size_of(program, member), program.parents[member]
    clique, row = cliques + (starts[member] - origin), 0
    while row < starts[member + 1] - starts[member]:
        peak, total = like(clique, _LOWEST), like(clique, 0.0)
        for entry in range(row, row + size):
            peak = max(peak, clique[entry])
        for entry in range(row, row + size):
            weight = exp(clique[entry] - peak)
            clique[entry], total = weight, total + weight
        if parent != NO_PARENT:
            message[row] = peak + log(total)
        row += size
    if parent != NO_PARENT:
        target, steps = cliques + (starts[parent] - origin), program.message_steps
        for entry in range(starts[parent + 1] - starts[parent]):
            target[entry] += message[steps.places[steps.starts[member] + entry]]


@inner(forceinline=True)
def _draw(program: Program, member: int, room: _Room, origin: int, uniform: Any) -> None:
    """Tallying the probabilities that a state is drawn with, not the state, lowers the variance."""
    states, size, variable = lanes_at(room.states, 0), _size_of(program, member), program.variables[member]
    start = (program.cliques.table_starts[member] - origin) * LANES
    weights = lanes_at(room.cliques, start)
    if program.parents[member] != NO_PARENT:
        rows = offsets_in(program.cliques, program.clique_strides, member, states) * LANES + lane_numbers()
        weights = lanes_at(room.spare, 0)
        for state in range(size):
            weights[state] = gather(room.cliques, start + state * LANES, rows)
    states[variable], total = choose(weights, size, uniform)
    tally, scale = lanes_at(room.tally, program.state_offsets[variable] * LANES), 1.0 / total
    for state in range(size):
        tally[state] += weights[state] * scale


@kernel
def _run(program: Program, job: _Job, room: _Room) -> None:
    states, cliques, starts = (
        lanes_at(room.states, 0),
        lanes_at(room.cliques, 0),
        program.cliques.table_starts,
    )
    for index in range(len(job.trace)):
        counter = (job.age + index) * len(program.variables)
        for block in range(job.first, job.end):
            first, end = program.blocks[block], program.blocks[block + 1]
            for member in range(first, end):
                states[program.variables[member]] = 0.0
            for member in range(first, end):
                _load(program, member, states, cliques + (starts[member] - starts[first]))
            for member in range(end - 1, first - 1, -1):
                _sum_out(program, member, cliques, starts[first], lanes_at(room.spare, 0))
            for member in range(first, end):
                _draw(program, member, room, starts[first], uniforms(job.key, counter + member))
        trace = lanes_at(job.trace, index * len(job.watched) * LANES)
        for place in range(len(job.watched)):
            trace[place] = states[job.watched[place]]
