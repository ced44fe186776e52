"""One sweep of blocked Gibbs sampling, laid out as flat arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.lanes import REGISTER_BYTES
from beliefmesh.nodes.frozen import FlatFactors
from beliefmesh.nodes.variables import offsets_of
from beliefmesh.scheduler.exact.kernel import kernel
from beliefmesh.scheduler.exact.shrink import Structure
from beliefmesh.scheduler.problem import Problem
from beliefmesh.scheduler.sampling.blocks import Blocks, Reach, colour_blocks, couplings_of, grow_blocks
from beliefmesh.scheduler.sampling.model import split_barren
from beliefmesh.scheduler.variational.tables import Incidence, Indices, Tables, owners_of, runs

NO_PARENT = -1
_USUAL_THREADS = 2  # not the real number, on which the choice of blocks must not depend
_ENTRY_SECONDS, _INPUT_SECONDS, _MEMBER_SECONDS = 2e-9, 4e-9, 15e-9


class Steps(NamedTuple):
    """For each entry of a clique, where to find it in a table. Member m's lists start at `starts[m]`."""

    starts: Indices
    places: NDArray[np.int32]


class Program(NamedTuple):
    """Block b has the members `blocks[b]:blocks[b + 1]`. Member m's clique is its context and then itself.

    That clique adds up the factors `inputs[input_offsets[m]:input_offsets[m + 1]]`, and the messages of
    the members whose parent it is.
    """

    blocks: Indices
    variables: NDArray[np.int32]
    parents: Indices
    state_offsets: Indices
    cliques: FlatFactors  # with no values, and one more table start than members
    clique_strides: Indices
    factors: FlatFactors
    factor_strides: Indices
    input_offsets: Indices
    inputs: Indices
    input_steps: Steps
    message_steps: Steps


class Sweep(NamedTuple):
    """Blocks `stages[i]:stages[i + 1]` have one colour. Those after the last stage are drawn forwards."""

    program: Program
    stages: Indices
    model: Tables
    core: Tables  # the model without the tables that are drawn forwards
    scratch_rows: int
    seconds: float  # roughly, for one register of chains

    @property
    def largest_block(self) -> int:
        return int(np.diff(self.program.blocks).max(initial=1))


def plan_sweep(problem: Problem, model: Tables, reach: Reach, memory_limit: int | None) -> Sweep:
    core, forward = split_barren(problem, model)
    couplings = couplings_of(core, reach)
    blocks = grow_blocks(couplings)
    colours = colour_blocks(couplings, blocks)
    blocks = _arranged(blocks, np.argsort(colours, kind="stable"), forward)
    program = _program(model, core.incidence, blocks, forward, memory_limit)
    starts = program.cliques.table_starts
    entries = len(program.input_steps.places) + len(program.message_steps.places) + 2 * int(starts[-1])
    return Sweep(
        program=program,
        stages=offsets_of(np.bincount(colours)),
        model=model,
        core=core,
        scratch_rows=int(np.diff(starts[program.blocks]).max(initial=1)),
        seconds=_ENTRY_SECONDS * entries
        + _INPUT_SECONDS * len(program.inputs)
        + _MEMBER_SECONDS * (len(program.variables) + 1),
    )


def _arranged(blocks: Blocks, order: Indices, lone: Indices) -> Blocks:
    """The blocks in another order, followed by one for each lone variable."""
    lengths = np.diff(blocks.offsets)[order]
    members = runs(blocks.offsets[order], lengths)
    widths, moves = blocks.widths[members], (np.arange(len(members)) - members).astype(np.int32)
    return Blocks(
        offsets_of(np.concatenate([lengths, np.ones_like(lone)])),
        np.concatenate([blocks.variables[members], lone.astype(np.int32)]),
        np.concatenate([widths, np.zeros(len(lone), np.int8)]),
        blocks.contexts[:, : widths.max(initial=0)][members] + moves[:, None],
    )


def _program(
    model: Tables, incidence: Incidence, blocks: Blocks, forward: Indices, memory_limit: int | None
) -> Program:
    cliques, parents = _cliques(model, blocks)
    entries, count = np.diff(cliques.table_offsets), len(parents)
    counts = np.zeros(count, np.int64)
    inputs = np.empty(np.diff(incidence.offsets)[blocks.variables].sum(), np.int64)
    used = _assign_factors(model.factors, incidence, blocks, np.full(len(model.sizes), -1), counts, inputs)
    counts[count - len(forward) :], inputs = 1, np.concatenate([inputs[:used], forward])
    input_offsets, senders = offsets_of(counts), np.flatnonzero(parents != NO_PARENT)
    step_counts = entries * counts, np.where(parents == NO_PARENT, 0, entries[parents])
    scratch = 2 * REGISTER_BYTES * int(np.diff(cliques.table_offsets[blocks.offsets]).max(initial=1))
    needed = 4 * sum(int(each.sum()) for each in step_counts) + _USUAL_THREADS * scratch
    require_memory(needed, "Gibbs sampling in these blocks", "Use a smaller block_size.", memory_limit)
    input_steps, message_steps = (
        Steps(starts, np.empty(starts[-1], np.int32)) for starts in map(offsets_of, step_counts)
    )
    for receivers, tables, sources, steps in (
        (owners_of(input_offsets), model, inputs, input_steps),
        (parents[senders], cliques, senders, message_steps),
    ):
        _list_steps(cliques.structure, receivers, tables.structure, tables.strides, sources, steps.places)
    return Program(
        blocks=blocks.offsets,
        variables=blocks.variables,
        parents=parents,
        state_offsets=model.offsets,
        cliques=cliques.factors._replace(table_starts=cliques.table_offsets),
        clique_strides=cliques.strides,
        factors=model.factors,
        factor_strides=model.strides,
        input_offsets=input_offsets,
        inputs=inputs,
        input_steps=input_steps,
        message_steps=message_steps,
    )


def _cliques(model: Tables, blocks: Blocks) -> tuple[Tables, Indices]:
    """Each member's clique, and its parent: the last member of its context."""
    widths = blocks.widths.astype(np.int64)
    offsets, is_used = offsets_of(widths + 1), np.arange(blocks.contexts.shape[1]) < widths[:, None]
    members = np.arange(len(widths)).repeat(widths + 1)
    members[runs(offsets[:-1], widths)] = blocks.contexts[is_used[: len(blocks.contexts)]]
    parents = np.where(widths > 0, members[offsets[1:] - 1 - (widths > 0)], NO_PARENT)
    scopes = FlatFactors(offsets, blocks.variables[members], offsets[:0], np.empty(0))
    return Tables(scopes, model.domains), parents


@kernel
def _assign_factors(
    factors: FlatFactors,
    incidence: Incidence,
    blocks: Blocks,
    member_for: Indices,
    counts: Indices,
    inputs: Indices,
) -> int:
    """In each block, a factor goes to the last member that it has. Returns the number of inputs."""
    used = 0
    for block in range(len(blocks.offsets) - 1):
        for member in range(blocks.offsets[block], blocks.offsets[block + 1]):
            member_for[blocks.variables[member]] = member
        for member in range(blocks.offsets[block], blocks.offsets[block + 1]):
            variable = blocks.variables[member]
            for factor in incidence.factors[incidence.offsets[variable] : incidence.offsets[variable + 1]]:
                is_last = True
                for place in range(factors.scope_offsets[factor], factors.scope_offsets[factor + 1]):
                    is_last &= member_for[factors.scopes[place]] <= member
                if is_last:
                    inputs[used] = factor
                    counts[member] += 1
                    used += 1
    return used


@kernel
def _list_steps(
    cliques: Structure,
    receivers: Indices,
    tables: Structure,
    strides: Indices,
    sources: Indices,
    out: NDArray[np.int32],
) -> None:
    """For each pair, where each entry of the receiving clique lies in the source table."""
    start = 0
    for pair in range(len(sources)):
        out[start], count = 0, 1
        for axis in range(cliques.offsets[receivers[pair] + 1] - 1, cliques.offsets[receivers[pair]] - 1, -1):
            variable, stride = cliques.scopes[axis], 0
            for place in range(tables.offsets[sources[pair]], tables.offsets[sources[pair] + 1]):
                stride += strides[place] if tables.scopes[place] == variable else 0
            for entry in range(start + count, start + count * cliques.sizes[variable]):
                out[entry] = out[entry - count] + stride
            count *= cliques.sizes[variable]
        start += count
