"""Load each video and apply a job to it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from xdeval.arrays import Array
from xdeval.detectors import Scorer
from xdeval.errors import naming
from xdeval.features import Progress, StoredVideo

Result = TypeVar("Result")


def map_videos(
    job: Callable[[StoredVideo, list[Array]], Result],
    videos: Sequence[StoredVideo],
    scorer: Scorer,
    progress: Progress | None = None,
) -> dict[str, Result]:
    """The job's result for each video and its streams, on as many threads as the scorer allows."""

    def work(video: StoredVideo) -> Result:
        streams = video.load()
        try:
            with naming(video.id):
                return job(video, streams)
        except Exception as error:  # A fault in the user's own code keeps its traceback.
            error.add_note(f"while scoring {video.id}")
            raise

    results = {}
    done, total = 0, sum(video.snippets for video in videos)
    with scorer.workers(len(videos)) as count, ThreadPoolExecutor(count) as pool:
        # Longest first: later videos reuse its memory, and none is left running alone at the end.
        queue = sorted(videos, key=lambda video: -video.snippets)
        # One worker is this thread, where a user's debugger and thread-local settings are.
        outcomes = (pool.map if count > 1 else map)(work, queue)
        try:
            for video, outcome in zip(queue, outcomes, strict=True):
                results[video.id] = outcome
                done += video.snippets
                if progress:
                    progress(done, total)
        finally:
            pool.shutdown(cancel_futures=True)
    return results
