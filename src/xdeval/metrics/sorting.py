"""Sort scores together with a whole number each, without an argsort where that is exact.

A float's bits can be made into an integer that sorts as the float does. With the number in its
low bits, one plain sort does the work of an argsort and two gathers, several times faster.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from xdeval.arrays import Array, Flags, Floats

Mapper = Callable[..., Iterator[Any]]
"""`map`, or that of a pool of threads."""
_AT_ONCE = 2**16  # These stay in the processor's cache.


def sort_carrying(scores: Array, cargo: Array) -> tuple[Array, Array]:
    """Keys in rising order of score, equal only for equal scores, and the cargo of each.

    Cargo is boolean, or from 0 to 2**31.
    """
    bits = 1 if cargo.dtype == bool else int(cargo.max()).bit_length()
    mask, dropped = (1 << bits) - 1, False
    if scores.dtype.kind == "f" and scores.dtype.itemsize <= 4:
        keys = _ordered_bits(scores.astype(np.float32, copy=False)).astype(np.int64)
        keys <<= bits
    elif scores.dtype == np.float64:
        keys = _ordered_bits(scores)
        dropped = bool(np.bitwise_or.reduce(keys) & mask)
        keys &= ~mask
    else:
        return _by_argsort(scores, cargo)
    np.bitwise_or(keys, cargo, out=keys, casting="unsafe", dtype=keys.dtype)
    keys.sort()
    carried = np.empty_like(cargo)
    np.bitwise_and(keys, mask, out=carried, casting="unsafe")
    keys >>= bits
    if dropped and (ties := np.count_nonzero(keys[1:] == keys[:-1])):
        exact = np.sort(scores)
        if np.count_nonzero(exact[1:] == exact[:-1]) < ties:  # Some differ in the dropped bits.
            return _by_argsort(scores, cargo)
    return keys, carried


def sorted_with_flags(scores: Array, flags: Flags, run: Mapper) -> Array | None:
    """Keys as wide as the floats, each with its flag in the lowest bit, sorted in two halves.

    None unless the scores are finite, and their magnitudes span at most half of their type's.
    """
    if scores.dtype not in (np.float32, np.float64):
        return None
    bits, width = scores.view(f"i{scores.itemsize}"), 8 * scores.itemsize
    largest = max(scores.max(), -scores.min())
    # Closing the gap of unused tiny magnitudes frees the bit. Below 2, there is no need to.
    gap = max(int(largest.view(bits.dtype)) - 2 ** (width - 2) + 1, 0)
    keys, middle = np.empty_like(bits), len(bits) // 2

    def build(first: int, stop: int) -> bool:
        for part in (slice(at, min(at + _AT_ONCE, stop)) for at in range(first, stop, _AT_ONCE)):
            key = np.bitwise_and(bits[part], 2 ** (width - 1) - 1, out=keys[part])
            if gap:
                zeros = key == 0
                key -= gap
                if np.count_nonzero(key <= 0) > np.count_nonzero(zeros):
                    return False
                key[zeros] = 0
            sign = bits[part] >> (width - 1)
            key ^= sign
            key -= sign
            key <<= 1
            key |= flags[part]
        return True

    if not (np.isfinite(largest) and all(list(run(build, (0, middle), (middle, len(bits)))))):
        return None
    keys.partition(middle)
    list(run(np.ndarray.sort, (keys[:middle], keys[middle:])))
    return keys


def _ordered_bits(scores: Array) -> Array:
    """From sign and magnitude to two's complement, in which -0.0 and 0.0 are one."""
    bits = scores.view(f"i{scores.itemsize}")
    sign = bits >> (8 * scores.itemsize - 1)
    keys: Array = bits & np.iinfo(bits.dtype).max
    keys ^= sign
    keys -= sign
    return keys


def _by_argsort(scores: Array, cargo: Array) -> tuple[Array, Array]:
    order = np.argsort(scores)
    return scores[order], cargo[order]


def mid_ranks(values: Array) -> Floats:
    """Each value's rank between 0 and 1. Equal values share the middle of theirs."""
    keys, order = sort_carrying(values.ravel(), np.arange(values.size))
    bounds = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [values.size]])
    ranks = np.empty(values.size)
    ranks[order] = np.repeat((bounds[1:] + bounds[:-1]) / (2 * values.size), np.diff(bounds))
    return ranks.reshape(values.shape)
