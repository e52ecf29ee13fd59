"""What a detector's result rests on: each stream, and the averaging of crops."""

import numpy as np

from xdeval.features import Progress, StoredVideo
from xdeval.harness.causality import borrowed
from xdeval.harness.plan import Plan
from xdeval.harness.scoring import Streams, score_inputs
from xdeval.scores import ScoreSet

AS_GIVEN = "as given"
ONE_CROP = "first crop only"


def score_variants(plan: Plan, *, seed: int, progress: Progress | None) -> dict[str, ScoreSet]:
    """The plain run, a run with each stream borrowed from another video, and one on one crop."""
    # Each video borrows from the one before it in a random cycle. Labels play no part.
    cycle = [plan.videos[i] for i in np.random.default_rng(seed).permutation(len(plan.videos))]
    donors = {video.id: cycle[place - 1] for place, video in enumerate(cycle)}
    names = [AS_GIVEN, *(f"{name} from another video" for name in plan.detector.streams)]
    names += [ONE_CROP] * any(video.crops > 1 for video in plan.videos)

    def variants(video: StoredVideo) -> list[Streams]:
        inputs = [streams := video.load()]
        for place, donor in enumerate(donors[video.id].streams):
            other = borrowed(donor.load(), streams[place])
            inputs.append([*streams[:place], other, *streams[place + 1 :]])
        return inputs + [[stream[:1] for stream in streams]] * (ONE_CROP in names)

    by_video = score_inputs(variants, plan.videos, plan.scorer, progress)
    return {
        name: plan.score_set({video: scores[at] for video, scores in by_video.items()})
        for at, name in enumerate(names)
    }
