"""Change a video's future, and see whether the scores of its past move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xdeval.arrays import Array
from xdeval.detectors import Scorer
from xdeval.errors import InputError, naming
from xdeval.features import StoredVideo

VIDEOS = 8
RANDOM_CUTS = 5
MOST_SNIPPETS = 256
# Shares of the video's largest score. A future of the same shape leaves a causal model's
# arithmetic as it was, but a shorter video is rounded differently.
REPLACED_TOLERANCE = 1e-6
REMOVED_TOLERANCE = 1e-2
RELATIVE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Causality:
    causal: bool
    lookahead_snippets: int
    """The farthest that a changed snippet lay ahead of a score that moved; 0 if none moved."""
    tested_snippets: int
    """The farthest lookahead that the trials could have shown."""
    largest_change: float
    video: str | None
    """Where the farthest lookahead was seen."""
    trials: int


def probe_causality(scorer: Scorer, videos: Sequence[StoredVideo], *, seed: int) -> Causality:
    random = np.random.default_rng(seed)
    chosen = _spread_over_lengths(videos)
    clips = [[np.array(rows[:, :MOST_SNIPPETS]) for rows in video.load()] for video in chosen]
    leaks, cuts = [(0, 0.0, "")], []
    for video, clip, donor in zip(chosen, clips, [*clips[1:], clips[0]], strict=True):
        with naming(video.id):
            original = scorer.mean(*clip)
            if _moved(original, scorer.mean(*clip), REPLACED_TOLERANCE).size:
                raise InputError(
                    "the detector scored it differently twice, so no change can be traced to its "
                    "input; switch off dropout, fix its seed, and keep no state between videos"
                )
            last = len(original) - 1
            for cut in sorted({1, last, *random.integers(1, last + 1, RANDOM_CUTS).tolist()}):
                for changed, tolerance in _other_futures(clip, donor, cut, random):
                    past = scorer.mean(*changed)[:cut]
                    cuts.append(cut)
                    if (moved := _moved(original, past, tolerance)).size:
                        change = float(abs(past - original[:cut]).max())
                        leaks.append((cut - int(moved[0]), change, video.id))
    lookahead, _, where = max(leaks)
    largest = max(change for _, change, _ in leaks)
    return Causality(lookahead == 0, lookahead, max(cuts), largest, where or None, len(cuts))


def borrowed(donor: Array, like: Array) -> Array:
    """Another video's stream, cut or repeated to the shape of this one."""
    crops, rows = (np.arange(like.shape[axis]) % donor.shape[axis] for axis in (0, 1))
    result: Array = donor[crops[:, None], rows]
    return result


def _spread_over_lengths(videos: Sequence[StoredVideo]) -> list[StoredVideo]:
    usable = [video for video in videos if min(stream.rows for stream in video.streams) > 1]
    if not usable:
        raise InputError("no video has two snippets, so none has a future; give longer videos")
    usable.sort(key=lambda video: -video.snippets)
    places = np.linspace(0, len(usable), VIDEOS, endpoint=False).astype(int)
    return [usable[place] for place in np.unique(places)]


def _other_futures(
    clip: list[Array], donor: list[Array], cut: int, random: np.random.Generator
) -> Iterator[tuple[list[Array], float]]:
    """The clip from `cut` on: taken from another video, replaced by loud noise, and removed."""
    pasts, futures = [rows[:, :cut] for rows in clip], [rows[:, cut:] for rows in clip]
    swapped = [borrowed(other, rows) for other, rows in zip(donor, futures, strict=True)]
    noise = [random.random(rows.shape, np.float32) * (abs(rows).max() or 1) for rows in futures]
    for others in (swapped, noise):
        pairs = zip(pasts, others, strict=True)
        yield [np.concatenate(pair, axis=1) for pair in pairs], REPLACED_TOLERANCE
    yield pasts, REMOVED_TOLERANCE


def _moved(original: Array, past: Array, tolerance: float) -> Array:
    allowed = tolerance * abs(original).max()
    same = np.isclose(past, original[: len(past)], rtol=RELATIVE_TOLERANCE, atol=allowed)
    return np.flatnonzero(~same)
