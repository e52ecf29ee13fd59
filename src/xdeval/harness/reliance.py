"""What a detector's result rests on: each stream, and the averaging of crops."""

import numpy as np

from xdeval.arrays import Array
from xdeval.features import Progress, StoredVideo
from xdeval.harness.causality import borrowed
from xdeval.harness.plan import Plan
from xdeval.harness.scoring import map_videos
from xdeval.scores import ScoreSet

AS_GIVEN = "as given"
ONE_CROP = "first crop only"


def score_variants(plan: Plan, *, seed: int, progress: Progress | None) -> dict[str, ScoreSet]:
    """The plain run, a run with each stream borrowed from another video, and one on one crop."""
    # Each video borrows from the one before it in a random cycle. Labels play no part.
    cycle = [plan.videos[i] for i in np.random.default_rng(seed).permutation(len(plan.videos))]
    donors = {video.id: cycle[place - 1] for place, video in enumerate(cycle)}
    has_crops = any(video.crops > 1 for video in plan.videos)

    def variants(video: StoredVideo, streams: list[Array]) -> dict[str, Array]:
        inputs = {AS_GIVEN: streams}
        for place, name in enumerate(plan.detector.streams):
            other = borrowed(donors[video.id].streams[place].load(), streams[place])
            inputs[f"{name} from another video"] = [*streams[:place], other, *streams[place + 1 :]]
        if has_crops:
            inputs[ONE_CROP] = [stream[:1] for stream in streams]
        return {name: plan.scorer.mean(*changed) for name, changed in inputs.items()}

    by_video = map_videos(variants, plan.videos, plan.scorer, progress)
    return {
        name: plan.score_set({video: scores[name] for video, scores in by_video.items()})
        for name in by_video[plan.videos[0].id]
    }
