"""Build a Benchmark from the pinned label files or from the user's own."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from xdeval.assets import fetch, find_on_disk
from xdeval.benchmark.annotations import read_annotations
from xdeval.benchmark.benchmark import Benchmark, Video
from xdeval.benchmark.catalog import DATASETS, SNIPPET_FRAMES, Dataset
from xdeval.benchmark.ids import is_named_violent, join_key, video_name
from xdeval.benchmark.labels import Annotations, new_video
from xdeval.errors import InputError, choose, listing, naming
from xdeval.files import PathLike


def load_benchmark(
    name: str = "xd-violence",
    *,
    protocol: str = "official",
    annotations: PathLike | None = None,
    fps: float | None = None,
) -> Benchmark:
    """A test set, from the pinned public labels or, with no download, from `annotations`."""
    dataset = choose("benchmark", name, DATASETS)
    choose(f"{name} protocol", protocol, dataset.protocols)
    if annotations is None:
        lengths = fetch(dataset.lengths) if dataset.lengths else None
        return _pinned(name, protocol, fetch(dataset.annotations), lengths)
    return own_benchmark(dataset, read_annotations(Path(annotations), fps=fps), fps).under(protocol)


def own_benchmark(dataset: Dataset, labels: Annotations, fps: float | None) -> Benchmark:
    with naming(labels.path):
        frame_counts = {} if labels.has_lengths else _lengths_on_disk(dataset, labels)
        return build_benchmark(dataset, labels, frame_counts, fps=fps)


def build_benchmark(
    dataset: Dataset,
    labels: Annotations,
    frame_counts: Mapping[str, int],
    *,
    fps: float | None = None,
    from_scores: bool = False,
    slack_frames: int = 2 * SNIPPET_FRAMES,
) -> Benchmark:
    """Join labels with frame counts by id. A video that only has a frame count is normal."""
    known = dict(labels.videos)
    for name, frames in frame_counts.items():
        key = join_key(name)
        known[key] = replace(known.get(key) or new_video(name, fps), frame_count=frames)
    if empty := [v.id for v in known.values() if is_named_violent(v.id) and not v.events]:
        raise InputError(f"has no interval for violent {listing(empty)}; add each start and end")
    places = {key: place for place, key in enumerate(labels.videos)}
    fps = fps or labels.fps
    videos = [
        Video(
            video.id,
            video.frame_count,
            tuple(video.events),
            places.get(key, len(places)),
            video.fps or fps,
        )
        for key, video in known.items()
        if video.frame_count
    ]
    for video in videos:
        last_start = max((event.start for event in video.events), default=0)
        if last_start > video.frame_count + slack_frames:
            raise InputError(
                f"{video.id} has an event at frame {last_start:,}, after its "
                f"{video.frame_count:,} frames; check the labels' unit, --stride and --fps"
            )
    videos.sort(key=lambda video: (dataset.violent_first and not video.events, video.id))
    return Benchmark(
        dataset,
        dataset.protocols["official"],
        tuple(videos),
        origin="own labels, lengths from the scores" if from_scores else "own labels",
        events_in_seconds=labels.in_seconds,
        subset_of=len(known) if len(videos) < len(known) else None,
    )


def training_ids(dataset: Dataset) -> list[str]:
    lines = fetch(dataset.training_list).read_text().split()
    return [video_name(line).removesuffix("__vggish") for line in lines]


@cache
def _pinned(name: str, protocol: str, annotations: Path, lengths: Path | None) -> Benchmark:
    frame_counts = _read_lengths(lengths) if lengths else {}
    dataset = DATASETS[name]
    benchmark = build_benchmark(
        dataset, read_annotations(annotations), frame_counts, fps=dataset.fps
    )
    return replace(benchmark, origin="pinned").under(protocol)


def _read_lengths(path: Path) -> dict[str, int]:
    return {row["video"]: row["length"] for row in json.loads(path.read_bytes())}


def _lengths_on_disk(dataset: Dataset, labels: Annotations) -> dict[str, int]:
    """The pinned frame counts, if they need no download and cover the labelled videos."""
    path = find_on_disk(dataset.lengths or dataset.annotations)
    if path and dataset.lengths:
        lengths = _read_lengths(path)
    else:
        pinned = read_annotations(path).videos.values() if path else ()
        lengths = {video.id: video.frame_count or 0 for video in pinned}
    if not labels.videos.keys() <= set(map(join_key, lengths)):
        raise InputError(
            "gives no frame counts, and only scores saved by video id can stand in for them. "
            "Save the scores by video id, or add a `frames` column. For the benchmark's own "
            "videos, set XDEVAL_MIRROR or run `xdeval data fetch` once"
        )
    return lengths
