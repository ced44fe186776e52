"""Kernel rows kept for reuse, within a memory bound."""

import numpy as np

from beliefmesh.base.native import compiled

_IDLE_CALLS = 16  # after which a row may be replaced; any sooner, and a cycle of rows would always miss


class RowCache:
    """Rows against one set of columns. A row is kept from its second use, since most have only one."""

    def __init__(self, items: int, memory: float) -> None:
        self._memory = int(min(memory, 8 * items**2)) // 8 * 8
        self._bytes = np.empty(0, np.uint8)
        self._slot_of_item = np.full(items, -1)
        self._seen = np.zeros(items, bool)
        self._calls = 0

    def reset(self, columns: int, dtype: np.dtype) -> None:
        """Forget all rows, and make room for rows of this length."""
        if not len(self._bytes):
            self._bytes = np.empty(self._memory, np.uint8)  # pages are taken only as rows are stored
        slots = min(self._memory // (max(columns, 1) * dtype.itemsize), len(self._seen))
        self.values = self._bytes.view(dtype)[: slots * columns].reshape(slots, columns)
        self._slot_of_item[:] = -1
        self._item_in_slot, self._last_used = np.full(slots, -1), np.full(slots, -_IDLE_CALLS - 1)

    def claim(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item's slot or -1, and whether its row is there. The caller must `store` the other rows."""
        self._calls += 1
        slots = self._slot_of_item[items]
        known = slots >= 0
        self._last_used[slots[known]] = self._calls
        wanted = np.flatnonzero(~known & self._seen[items])
        given = np.flatnonzero(self._last_used < self._calls - _IDLE_CALLS)
        given = given[np.argsort(self._last_used[given], kind="stable")[: len(wanted)]]
        wanted, replaced = wanted[: len(given)], self._item_in_slot[given]
        self._slot_of_item[replaced[replaced >= 0]] = -1
        slots[wanted] = self._slot_of_item[items[wanted]] = given
        self._item_in_slot[given], self._last_used[given], self._seen[items] = (
            items[wanted],
            self._calls,
            True,
        )
        return slots, known

    def store(self, slots: np.ndarray, first: int, values: np.ndarray) -> None:
        """Keep the rows that have a slot, from column `first` on."""
        _copy_rows(values, slots, first, self.values)


@compiled(_nrt=False)
def _copy_rows(values: np.ndarray, slots: np.ndarray, first: int, out: np.ndarray) -> None:
    for k in range(len(slots)):
        if slots[k] >= 0:
            source, target = values[k], out[slots[k], first:]
            for j in range(len(source)):
                target[j] = source[j]
