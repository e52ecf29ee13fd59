"""Sort scores together with a whole number each, without an argsort where that is exact.

A float's bits can be made into an integer that sorts as the float does. With the number in its
low bits, one plain sort does the work of an argsort and two gathers, several times faster.
"""

import numpy as np

from xdeval.arrays import Array, Floats


def sort_carrying(scores: Array, cargo: Array) -> tuple[Array, Array]:
    """Keys in rising order of score, equal only for equal scores, and the cargo of each.

    Cargo is boolean, or from 0 to 2**31.
    """
    bits = 1 if cargo.dtype == bool else int(cargo.max()).bit_length()
    mask, dropped = (1 << bits) - 1, False
    if scores.dtype.kind == "f" and scores.dtype.itemsize <= 4:
        keys = _widened(scores.astype(np.float32, copy=False), bits)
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


def _widened(scores: Array, bits: int) -> Array:
    """Keys for float32 scores, with that many low bits free. Narrow keys sort faster."""
    if scores.min() >= 0:
        if bits == 1:  # The sign bit is spare.
            return np.left_shift(scores.view(np.uint32), 1, dtype=np.uint32)
        keys = scores.view(np.int32).astype(np.int64)
        keys &= 2**31 - 1  # -0.0 is 0.0.
    else:
        # Logits leave most tiny magnitudes unused; closing that gap usually frees a bit.
        keys = _ordered_bits(scores)
        gap = int(np.subtract(np.abs(keys), 1).view(np.uint32).min())
        keys -= keys.clip(-gap, gap)
        if max(-keys.min(), keys.max()) >= 2 ** (31 - bits):
            keys = keys.astype(np.int64)
    keys <<= bits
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
