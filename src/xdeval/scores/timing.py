"""Turn scores with frame numbers, times or spans into evenly spaced scores."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xdeval.arrays import Array, Integers, require_finite, require_within_limit
from xdeval.benchmark.catalog import SNIPPET_FRAMES
from xdeval.errors import InputError, naming
from xdeval.scores.saved import Track
from xdeval.tabular.columns import UNCLEAR_SPAN_UNIT


@dataclass(frozen=True)
class Spaced:
    values: dict[str, Array]
    stride: int | None = None
    """None when the file leaves it to be told from the counts."""
    from_spans: bool = False


def space_evenly(
    tracks: Mapping[str, Track], clock: str, fps: float | None, frame_counts: Mapping[str, int]
) -> Spaced:
    """`frame_counts`, by track name, settle the unit of spans that do not state it."""
    untimed = [name for name, track in tracks.items() if track.starts is None]
    if len(untimed) == len(tracks):
        return Spaced({name: track.values for name, track in tracks.items()})
    if untimed:
        raise InputError(f"{untimed[0]} has no frame indices and others do; save all alike")
    values, starts, ends = {}, {}, {}
    for name, track in tracks.items():
        times = np.asarray(track.starts)
        order = np.argsort(times, kind="stable")
        values[name], starts[name] = track.values[order], times[order]
        if track.ends is not None:
            ends[name] = track.ends[order]
        with naming(name):
            require_finite(np.append(times, ends.get(name, [])), "time")
    if ends and clock == "unknown":
        scale = _frames_per_unit(ends, fps, frame_counts)
    else:
        scale = _required(fps) if clock == "seconds" else 1
    latest = max(float(np.abs(times).max()) for times in (*starts.values(), *ends.values()))
    require_within_limit(latest * scale)
    frames = {name: np.rint(times * scale).astype(np.int64) for name, times in starts.items()}
    if not ends:
        step = _common_step(frames)
        # People number snippets in a column called frame, so known lengths have the last word.
        return Spaced(
            values, step if step > 1 or (clock != "unknown" and not frame_counts) else None
        )
    last = {name: np.rint(times * scale).astype(np.int64) for name, times in ends.items()}
    return _from_spans(values, frames, last)


def _common_step(starts: Mapping[str, Integers]) -> int:
    """The distance between places, which must be the same throughout, from the same first place."""
    steps = Counter(int(times[1] - times[0]) for times in starts.values() if len(times) > 1)
    step = max(steps.most_common(1)[0][0], 1) if steps else 1
    first = Counter(int(times[0]) for times in starts.values()).most_common(1)[0][0]
    if not 0 <= first < max(step, 2):
        first = 0
    for name, times in starts.items():
        expected = first + step * np.arange(len(times))
        if (wrong := np.flatnonzero(times != expected)).size:
            at = wrong[0]
            fault = f"no score at {expected[at]}"
            if times[at] < expected[at]:
                repeated = at and times[at] == times[at - 1]
                fault = f"{'two scores' if repeated else 'a stray score'} at {times[at]}"
            raise InputError(
                f"{name} has {fault}, where places run {first}, {first + step}, ...; "
                "give each place once, or a start and an end for uneven spans"
            )
    return step


def _from_spans(
    values: Mapping[str, Array], starts: Mapping[str, Integers], ends: Mapping[str, Integers]
) -> Spaced:
    first = int(all(times[0] == 1 for times in starts.values()))
    gaps = np.concatenate([starts[name][1:] - ends[name][:-1] for name in starts])
    inclusive = int(len(gaps) > 0 and (gaps == 1).mean() > 0.5)
    edges = {}
    for name, times in starts.items():
        edges[name] = np.append(first, ends[name] + inclusive) - first
        if (wrong := np.flatnonzero(times - first != edges[name][:-1])).size:
            here, there = int(edges[name][wrong[0]]), int(times[wrong[0]]) - first
            fault = "has no score for" if here < there else "has overlapping spans at"
            raise InputError(
                f"{name} {fault} frames {min(here, there)} to {max(here, there)}; "
                "each span must start where the one before it ends"
            )
        if np.diff(edges[name]).min() < 0:
            raise InputError(f"{name} has a span that ends before it starts; correct it")
    # The last span of a video may stop short, so it has no say in the stride.
    stride = int(np.gcd.reduce(np.concatenate([video[:-1] for video in edges.values()]))) or 1
    require_within_limit(sum(int(video[-1]) for video in edges.values()) / stride)
    repeats = {name: np.diff(-(-video // stride)) for name, video in edges.items()}
    spaced = {name: np.repeat(values[name], repeats[name]) for name in values}
    return Spaced(spaced, stride, from_spans=True)


def _frames_per_unit(
    ends: Mapping[str, Array], fps: float | None, frame_counts: Mapping[str, int]
) -> float:
    reach = sum(float(ends[name][-1]) for name in frame_counts)
    if reach > 0:
        for scale in (1, fps, SNIPPET_FRAMES):
            if scale and abs(reach * scale / sum(frame_counts.values()) - 1) < 0.1:
                return scale
    raise InputError(UNCLEAR_SPAN_UNIT)


def _required(fps: float | None) -> float:
    if fps is None:
        raise InputError("its times are in seconds; give the videos' frame rate with --fps")
    return fps
