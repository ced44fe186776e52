"""Low-density parity-check codes: encoding, a Gaussian channel, and decoding by belief propagation."""

import math
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beliefmesh.base.budget import require_memory
from beliefmesh.base.errors import InputError
from beliefmesh.base.execution import Executor
from beliefmesh.base.progress import Progress
from beliefmesh.base.threads import executor_for
from beliefmesh.models.ldpc_layers import LANES, Checks, Decoded, decode_frames
from beliefmesh.models.matrices import as_sparse, require_entries, rows_by_length
from beliefmesh.nodes.frozen import FrozenGraph
from beliefmesh.nodes.graph import FactorGraph
from beliefmesh.nodes.structured.logic import parity
from beliefmesh.nodes.tables import as_numbers
from beliefmesh.nodes.variables import Variables

_MOST_ITERATIONS = 2**24  # the decoder counts in float32


class LDPCCode:
    """The words x of bits with H x = 0 (mod 2). `parity_checks` is H, (checks, bits), dense or sparse.

    Methods take one frame, or many as rows. An LLR is ln P(0)/P(1), so that a positive one favours 0.
    As a model for `infer`, a code is the uniform distribution over its words.
    """

    def __init__(self, parity_checks: Any) -> None:
        matrix = as_sparse(parity_checks, "A parity-check matrix")
        require_entries(matrix, matrix.data == 1, "A parity-check matrix holds only 0 and 1")
        self.parity_checks = matrix.astype(np.uint8)
        self.num_checks, self.length = matrix.shape

    def __repr__(self) -> str:
        return f"LDPCCode({self.length:,} bits, {self.num_checks:,} checks)"

    @cached_property
    def message_positions(self) -> NDArray[np.int64]:
        """Where `encode` puts the bits of a message: as early in the word as the checks allow."""
        return np.setdiff1d(np.arange(self.length), list(self._bits_for_pivot))

    @property
    def dimension(self) -> int:
        """The number of bits in a message: the length, less the number of independent checks."""
        return len(self.message_positions)

    @property
    def rate(self) -> float:
        return self.dimension / self.length

    def encode(self, messages: ArrayLike) -> NDArray[np.uint8]:
        """The codewords for messages of `dimension` bits."""
        bits = _checked_bits(messages, self.dimension, "message")
        words = np.zeros((self.length, *bits.shape[:-1]), np.uint8)
        words[self.message_positions] = bits.T
        for pivot, others in sorted(self._bits_for_pivot.items()):
            words[pivot] = np.bitwise_xor.reduce(words[others])
        return np.ascontiguousarray(words.T)

    def transmit(self, words: ArrayLike, ebn0_db: float, seed: Any = None) -> NDArray[np.float32]:
        """The LLRs after sending bits as ±1 through Gaussian noise, at this Eb/N0 in decibels."""
        bits = _checked_bits(words, self.length, "word")
        if not (isinstance(ebn0_db, Real) and abs(float(ebn0_db)) <= 100):
            raise InputError(f"Eb/N0 must be a number of decibels from -100 to 100, not {ebn0_db!r}.")
        mean = 4 * self.rate * 10 ** (float(ebn0_db) / 10)
        llrs = math.sqrt(2 * mean) * np.random.default_rng(seed).standard_normal(bits.shape, np.float32)
        return llrs + np.where(bits, np.float32(-mean), np.float32(mean))

    def decode(self, llrs: ArrayLike, *, max_iter: int = 50, cluster: Executor | None = None) -> Decoded:
        """Run BP on each frame until it meets every check. An LLR of 0 is an erasure; ±inf is a known bit."""
        received, executor = _checked_llrs(llrs, self.length), executor_for(cluster)
        if not (isinstance(max_iter, Integral) and 1 <= max_iter <= _MOST_ITERATIONS):
            raise InputError(f"max_iter must be a whole number from 1 to 2²⁴, not {max_iter!r}.")
        frames, matrix = np.atleast_2d(received), self.parity_checks
        require_memory(5 * frames.size, f"Decoding {len(frames):,} frames", "Pass fewer at a time.")
        kinds = (
            (frames.shape, np.uint8),
            (frames.shape, np.float32),
            (len(frames), bool),
            (len(frames), int),
        )
        decoded, starts = Decoded(*(np.empty(*kind) for kind in kinds)), range(0, len(frames), LANES)
        checks = executor.share(Checks(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)))
        parts = executor.map(decode_frames, (frames[at : at + LANES] for at in starts), checks, int(max_iter))
        with Progress("Decoding", len(frames)) as progress:
            for start, part in zip(starts, parts, strict=True):
                for whole, values in zip(decoded, part, strict=True):
                    whole[start : start + LANES] = values
                progress.advance(len(part.valid))
        return decoded if received.ndim == 2 else Decoded(*(values[0] for values in decoded))

    def to_factor_graph(self, llrs: ArrayLike | None = None) -> FactorGraph:
        """A variable for each bit, and a parity factor for each check. With `llrs`, one frame's posterior."""
        graph = FactorGraph()
        bits = graph.add_variables(self.length)
        for _, entries in rows_by_length(self.parity_checks):
            if entries.size:
                graph.add_factors(self.parity_checks.indices[entries], parity())
        if llrs is not None:
            if (frame := _checked_llrs(llrs, self.length)).ndim > 1:
                raise InputError(f"A factor graph is about one frame, but llrs has the shape {frame.shape}.")
            graph.add_factors(bits[:, None], np.minimum(frame[:, None] * [1, -1], 0.0), log=True)
        return graph

    @property
    def variables(self) -> Variables:
        return self.freeze().variables

    def freeze(self) -> FrozenGraph:
        return self._frozen

    @cached_property
    def _frozen(self) -> FrozenGraph:
        return self.to_factor_graph().freeze()

    @cached_property
    def _bits_for_pivot(self) -> dict[int, NDArray[np.integer]]:
        """Independent checks in which no two have the same last bit, found by Gaussian elimination.

        A check becomes a Python integer only once it meets another, so a triangular code costs nothing.
        """
        matrix, packed = self.parity_checks, dict[int, int]()
        listed: dict[int, NDArray[np.integer]] = {}
        for bits in filter(len, np.split(matrix.indices, matrix.indptr[1:-1])):
            if (pivot := int(bits[-1])) in listed:
                row = _packed(bits)
                while (pivot := row.bit_length() - 1) in listed:
                    if pivot not in packed:
                        packed[pivot] = _packed(listed[pivot])
                    row ^= packed[pivot]
                raw = np.frombuffer(row.to_bytes(pivot // 8 + 1, "little"), np.uint8)
                bits = np.flatnonzero(np.unpackbits(raw, bitorder="little")).astype(np.int32)
            if len(bits):
                listed[pivot] = bits
        return listed


def _packed(bits: NDArray[np.integer]) -> int:
    return int.from_bytes(np.packbits(np.bincount(bits), bitorder="little").tobytes(), "little")


def _checked_frames(given: ArrayLike, length: int, what: str) -> NDArray[Any]:
    is_numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"  # then it need not be copied
    frames = np.asarray(given) if is_numeric else as_numbers(given, f"The array of {what}")
    if frames.ndim not in (1, 2) or frames.shape[-1] != length:
        raise InputError(
            f"This code takes {what} of shape ({length},) or (frames, {length}), not {frames.shape}."
        )
    return frames


def _checked_bits(given: ArrayLike, length: int, what: str) -> NDArray[np.uint8]:
    bits = _checked_frames(given, length, f"{what}s")
    if (wrong := (bits != 0) & (bits != 1)).any():
        place = np.argwhere(wrong)[0].tolist()
        raise InputError(f"A {what} holds only 0 and 1, but entry {place} is {bits[tuple(place)]:g}.")
    return bits.astype(np.uint8)


def _checked_llrs(given: ArrayLike, length: int) -> NDArray[np.floating]:
    llrs = _checked_frames(given, length, "LLRs")
    if llrs.dtype.kind in "bu":
        raise InputError(
            "These are bits, not LLRs. If each flips with chance p, "
            "give 0 as ln((1-p)/p) and 1 as minus that."
        )
    if np.isnan(llrs.min(initial=0)):
        raise InputError(f"LLR {np.argwhere(np.isnan(llrs))[0].tolist()} is NaN. For an erased bit, give 0.")
    return llrs if llrs.dtype.kind == "f" else llrs.astype(np.float32)
