"""The videos of a run, with every fault that their headers show refused before it starts."""

from collections.abc import Mapping

from xdeval.benchmark import Benchmark
from xdeval.errors import InputError, listing
from xdeval.features.index import FeatureIndex, Sources, find_features
from xdeval.features.lengths import length_problems
from xdeval.features.problems import refuse_any
from xdeval.features.stored import StoredVideo
from xdeval.features.survey import survey
from xdeval.timebase import SNIPPET_FRAMES


def select_videos(
    features: Sources | FeatureIndex,
    streams: Mapping[str, int],
    *,
    benchmark: Benchmark | None = None,
    stride: int | None = SNIPPET_FRAMES,
    partial: bool = False,
) -> list[StoredVideo]:
    """A benchmark's test videos in their official order, or without one, every video found.

    `partial` leaves out the videos that have no file in one of the streams.
    """
    index = find_features(features)
    ids = list(benchmark.ids) if benchmark else index.videos(streams)
    present = [video for video in ids if all(index.has(stream, video) for stream in streams)]
    if not present:
        wanted = f"{benchmark.title} test video" if benchmark else "video"
        remedy = "check `benchmark=`, or give `benchmark=None`" if benchmark else "name them alike"
        raise InputError(
            f"no {wanted} has {' and '.join(streams)} features (found "
            f"{listing(index.videos(streams), 2)}); {remedy}"
        )
    found = survey(index, streams, dict.fromkeys(streams, present if partial else ids))
    lengths = length_problems(found.videos, benchmark, stride) if benchmark else []
    refuse_any(sorted([*found.problems, *lengths], key=lambda problem: bool(problem.video)))
    return found.videos
