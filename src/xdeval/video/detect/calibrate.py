"""The threshold that keeps normal footage within a budget of false alarms an hour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import gammaincinv

from xdeval.arrays import Array
from xdeval.errors import InputError, naming
from xdeval.features import Progress
from xdeval.metrics.alarms import runs, threshold_for_budget
from xdeval.records import Result
from xdeval.video.decode.files import Videos, find_videos, open_file, progress_within
from xdeval.video.decode.snippets import SNIPPET_SECONDS
from xdeval.video.detect.detector import VideoDetector

# With no alarm at all in h hours, the rate is below 3 / h with 95% confidence. Footage in which
# the budget allows fewer alarms than that cannot show that any threshold keeps it.
LEAST_ALLOWED_ALARMS = 3


@dataclass(frozen=True)
class Calibration(Result):
    threshold: float
    budget: float
    hours: float
    false_alarms: int
    false_alarms_per_hour: float
    upper_per_hour: float
    """The one-sided 95% Poisson bound on that rate."""
    time_flagged: float
    """In percent."""
    notes: list[str]


def calibrate_threshold(
    detector: VideoDetector, videos: Videos, *, budget: float, progress: Progress | None = None
) -> Calibration:
    """The videos must hold no violence. Too little footage is refused before it is scored."""
    paths = find_videos(videos)
    _require_enough(sum(map(_stated_seconds, paths)) / 3600, budget)
    found = [
        detector.detect(path, progress=progress_within(progress, done, len(paths)))
        for done, path in enumerate(paths)
    ]
    notes = [f"{each.video}: {note}" for each in found for note in each.notes]
    return fit_threshold([each.scores[each.warm_up :] for each in found], budget, notes)


def fit_threshold(videos: Sequence[Array], budget: float, notes: Sequence[str] = ()) -> Calibration:
    """Each run of scores at the threshold or above is counted as an alarm.

    Every other part of an alarm rule can only join or remove those, so the budget holds for any.
    """
    scores = np.concatenate(videos)
    hours = len(scores) * SNIPPET_SECONDS / 3600
    _require_enough(hours, budget)
    starts_video = np.concatenate([np.arange(len(video)) == 0 for video in videos])
    threshold = threshold_for_budget(
        scores, np.zeros(len(scores), bool), starts_video, budget * hours
    )
    flagged = scores >= threshold
    if flagged.mean() > 0.5:
        raise InputError(
            f"a budget of {budget:g} would keep the alarm on for most of this footage; "
            "lower `budget=`, or add more varied footage"
        )
    alarms = len(runs(flagged, starts_video)[0])
    upper = float(gammaincinv(alarms + 1, 0.95)) / hours
    percent = 100 * float(flagged.mean())
    return Calibration(threshold, budget, hours, alarms, alarms / hours, upper, percent, [*notes])


def _stated_seconds(path: Path) -> float:
    with naming(path), open_file(path) as decoder:
        return decoder.stated_seconds or math.inf


def _require_enough(hours: float, budget: float) -> None:
    if not 0 < budget < math.inf:
        raise InputError(f"`budget=` is a number of false alarms an hour above 0, not {budget:g}")
    if hours * budget < LEAST_ALLOWED_ALARMS:
        raise InputError(
            f"too little footage: a budget of {budget:g} false alarms an hour needs at least "
            f"{60 * LEAST_ALLOWED_ALARMS / budget:,.1f} minutes that can raise one, and this has "
            f"{60 * hours:,.1f}; add normal footage, or raise `budget=`"
        )
