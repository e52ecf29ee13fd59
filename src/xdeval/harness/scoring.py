"""Load each video and score it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from xdeval.arrays import Array
from xdeval.detectors import Scorer
from xdeval.errors import naming
from xdeval.features import Progress, StoredVideo

Streams = list[Array]


def score_videos(
    videos: Sequence[StoredVideo], scorer: Scorer, progress: Progress | None = None
) -> dict[str, Array]:
    found = score_inputs(lambda video: [video.load()], videos, scorer, progress)
    return {video: scores for video, (scores,) in found.items()}


def score_inputs(
    inputs_of: Callable[[StoredVideo], list[Streams]],
    videos: Sequence[StoredVideo],
    scorer: Scorer,
    progress: Progress | None,
) -> dict[str, list[Array]]:
    """The scores of each input of each video, on as many threads as the scorer allows."""

    def work(group: list[StoredVideo]) -> dict[str, list[Array]]:
        inputs = {video.id: inputs_of(video) for video in group}
        scores, found = scorer.means([each for own in inputs.values() for each in own]), {}
        for video, own in inputs.items():
            with _blaming(video):
                found[video] = [next(scores)[:, 0] for _ in own]
        return found

    groups = _groups(videos, scorer.rows_together)
    results: dict[str, list[Array]] = {}
    done, total = 0, sum(video.snippets for video in videos)
    with scorer.workers(len(groups)) as count, ThreadPoolExecutor(count) as pool:
        # One worker is this thread, where a user's debugger and thread-local settings are.
        outcomes = (pool.map if count > 1 else map)(work, groups)
        try:
            for group, outcome in zip(groups, outcomes, strict=True):
                results |= outcome
                done += sum(video.snippets for video in group)
                if progress:
                    progress(done, total)
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def _groups(videos: Sequence[StoredVideo], most_rows: int) -> list[list[StoredVideo]]:
    """Longest first: later videos reuse its memory, and none is left running alone at the end."""
    groups: list[list[StoredVideo]] = []
    room = 0
    for video in sorted(videos, key=lambda video: -video.snippets):
        if video.crops > room:
            groups.append([])
            room = most_rows // video.snippets
        groups[-1].append(video)
        room -= video.crops
    return groups


@contextmanager
def _blaming(video: str) -> Iterator[None]:
    try:
        with naming(video):
            yield
    except Exception as error:  # A fault in the user's own code keeps its traceback.
        error.add_note(f"while scoring {video}")
        raise
