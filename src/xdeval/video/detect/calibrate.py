"""The threshold that keeps normal footage within a budget of false alarms an hour."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.special import betaincinv, gammaincinv

from xdeval.arrays import Array
from xdeval.detectors.prompts import PROMPTS, names_prompts, store_prompts_threshold
from xdeval.detectors.trained import store_threshold
from xdeval.errors import InputError, listing, naming
from xdeval.features import Progress
from xdeval.files import PathLike, require_writable
from xdeval.metrics.alarms import runs, threshold_for_budget
from xdeval.records import Result
from xdeval.video.decode.files import Videos, find_videos, open_file
from xdeval.video.decode.snippets import SNIPPET_SECONDS
from xdeval.video.detect.batch import detect_all
from xdeval.video.detect.detector import Detection, VideoDetector

# With no alarm at all in h hours, the rate is below 3 / h with 95% confidence. Footage in which
# the budget allows fewer alarms than that cannot show that any threshold keeps it.
LEAST_ALLOWED_ALARMS = 3


@dataclass(frozen=True)
class Recall:
    """Of violent clips: one is caught if it raises an alarm anywhere. In percent."""

    clips: int
    percent: float
    interval: tuple[float, float]
    """Clopper and Pearson's, at 95%."""
    missed: list[str]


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
    recall: Recall | None = None
    stored_in: Path | None = None
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Of the videos that could not be read, and were left out."""


def calibrate_threshold(
    detector: VideoDetector,
    videos: Videos,
    *,
    budget: float,
    violent: Videos = (),
    store: bool = False,
    features: PathLike | None = None,
    workers: int = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """The videos must hold no violence. Too little footage is refused before it is scored.

    The `violent` clips do not move the threshold: they show how much it misses. `store` makes it
    the threshold of the detector's run folder or prompts file.
    """
    normal, clips = find_videos(videos), find_videos(violent) if violent else []
    if both := set(map(os.path.realpath, normal)) & set(map(os.path.realpath, clips)):
        raise InputError(
            f"{listing(sorted(both), 2)}: is given as normal and as violent; choose one"
        )
    place = _place_to_store(detector) if store else None
    _require_enough_stated(normal, budget)
    _require_unseen(detector, normal + clips)
    found = detect_all(
        detector,
        normal + clips,
        features=features,
        workers=workers,
        cluster=cluster,
        progress=progress,
    )
    scored = {each.video: each for each in found.videos}
    stretches = [part for path in normal if path in scored for part in _stretches(scored[path])]
    with _mentioning(found.errors):
        result = fit_threshold(stretches, budget)
    if place:
        keep = store_prompts_threshold if names_prompts(str(place)) else store_threshold
        keep(place, result.threshold)
    return replace(
        result,
        recall=_recall(detector, [scored[p] for p in clips if p in scored], result.threshold),
        stored_in=place,
        notes=[f"{each.video}: {note}" for each in found.videos for note in each.notes],
        errors=found.errors,
    )


def fit_threshold(videos: Sequence[Array], budget: float) -> Calibration:
    """Each run of scores at the threshold or above is counted as an alarm.

    Every other part of an alarm rule can only join or remove those, so the budget holds for any.
    """
    hours = sum(map(len, videos)) * SNIPPET_SECONDS / 3600
    _require_enough(hours, budget)
    scores = np.concatenate(videos)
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
    return Calibration(threshold, budget, hours, alarms, alarms / hours, upper, percent)


def _stretches(video: Detection) -> list[Array]:
    """Of the scores that can raise an alarm. A dead camera shows nothing of the false alarms."""
    first, stop = runs(video.can_alarm, np.zeros(len(video.scores), bool))
    return [video.scores[a:b] for a, b in zip(first, stop, strict=True)]


def _recall(detector: VideoDetector, clips: Sequence[Detection], threshold: float) -> Recall | None:
    if not clips:
        return None
    rule = detector.rule(threshold=threshold)
    missed = [str(clip.video) for clip in clips if not detector.events(clip, rule)]
    caught = len(clips) - len(missed)
    low = betaincinv(caught, len(missed) + 1, 0.025) if caught else 0
    high = betaincinv(caught + 1, len(missed), 0.975) if missed else 1
    return Recall(
        len(clips), 100 * caught / len(clips), (100 * float(low), 100 * float(high)), missed
    )


def _place_to_store(detector: VideoDetector) -> Path:
    text = os.fspath(detector.source) if isinstance(detector.source, str | os.PathLike) else ""
    place = Path(text if os.path.exists(text) else text.partition("@")[2])
    ours = place.is_dir() or place.suffix.lower() in (".toml", ".safetensors")
    if not (place.parts and ours and text != PROMPTS) or detector.prompt:
        raise InputError(
            "`store=True` needs a run folder or a prompts file to store the threshold in, and no "
            "`prompt=`. An empty file named NAME.toml stands for the built-in prompts"
        )
    if detector.window or detector.mode != detector.detector.modes[0]:
        raise InputError(
            f"{place} stores one threshold, for its {detector.detector.modes[0]} scores; leave out "
            "`store=True`, and give the result as `threshold=`"
        )
    require_writable(place / "threshold" if place.is_dir() else place)
    return place


def _require_unseen(detector: VideoDetector, videos: Sequence[Path]) -> None:
    trained_on = detector.detector.trained_on
    if seen := [path for path in videos if os.access(path, os.R_OK) and trained_on.has_file(path)]:
        raise InputError(
            f"{detector.detector.name} was trained on {listing(seen, 3)}, where it does better "
            "than it will on new footage; calibrate it on other videos"
        )


def _require_enough_stated(videos: Sequence[Path], budget: float) -> None:
    seconds, errors = 0.0, []
    for path in videos:
        try:
            with naming(path), open_file(path) as decoder:
                seconds += decoder.stated_seconds or math.inf
        except InputError as error:
            errors.append(str(error))
    with _mentioning(errors):
        _require_enough(seconds / 3600, budget)


@contextmanager
def _mentioning(unreadable: Sequence[str]) -> Iterator[None]:
    """Videos that were left out may be why there is too little footage."""
    try:
        yield
    except InputError as error:
        raise InputError("\n".join([str(error), *unreadable[:5]])) from None


def _require_enough(hours: float, budget: float) -> None:
    if not 0 < budget < math.inf:
        raise InputError(f"`budget=` is a number of false alarms an hour above 0, not {budget:g}")
    if hours * budget < LEAST_ALLOWED_ALARMS:
        raise InputError(
            f"too little footage: a budget of {budget:g} false alarms an hour needs at least "
            f"{60 * LEAST_ALLOWED_ALARMS / budget:,.1f} minutes that can raise one, and this has "
            f"{60 * hours:,.1f}; add normal footage, or raise `budget=`"
        )
