"""Detect in many videos, in a way that survives being stopped.

Nearly all the work is in the features, so those are what is kept. Their records tell whether they
are still of the same video and weights, and scoring them again can never give a stale result.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from xdeval.assets import cache_folder
from xdeval.errors import InputError, OutputError
from xdeval.features import Progress
from xdeval.files import PathLike, require_writable
from xdeval.metrics.alarms import AlarmRule
from xdeval.video.decode.files import Recording, Videos, find_videos, progress_within, video_ids
from xdeval.video.detect.detector import Detection, VideoDetector
from xdeval.video.detect.evidence import MOST_MEGABYTES, EvidenceFolder, save_evidence
from xdeval.video.detect.findings import Findings, check_output, save_findings
from xdeval.video.extract.folders import (
    Destination,
    StreamFiles,
    destinations_in,
    extract_each,
    failure_message,
    require_findable,
)

# Writing the results so far takes at most this share of a batch's time.
SAVING_SHARE = 0.05

Detected = tuple[Path, Detection | str]
"""A video, with its detection or with why it has none."""


def detect_all(
    detector: VideoDetector,
    videos: Videos,
    rule: AlarmRule | None = None,
    *,
    out: PathLike | Sequence[PathLike] = (),
    features: PathLike | None = None,
    evidence: PathLike | None = None,
    evidence_megabytes: float = MOST_MEGABYTES,
    workers: int = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Findings:
    """A video that cannot be read is reported in the result, and does not stop the others.

    The files in `out` are brought up to date as videos finish, and a call that was stopped goes on
    from where it was. Features are taken from the folder `features`, and added to it.
    """
    paths, chosen = find_videos(videos), rule or detector.rule()
    outputs = list(map(Path, [out] if isinstance(out, str | os.PathLike) else out))
    for path in outputs:
        check_output(path)
    folder = EvidenceFolder(evidence, evidence_megabytes) if evidence else None
    done: dict[Path, Detection | str] = {}

    def findings() -> Findings:
        outcomes = [(path, done.get(path)) for path in paths]
        return Findings(
            detector,
            chosen,
            [each for _, each in outcomes if isinstance(each, Detection)],
            {path: each for path, each in outcomes if isinstance(each, str)},
            [path for path, each in outcomes if each is None],
        )

    def save() -> None:
        # With nothing found yet, an earlier run's files are worth more than empty ones.
        for path in outputs if (found := findings()).videos else ():
            save_findings(found, path)

    kept = destinations_in(features, paths) if features else _unfinished(detector, paths, cluster)
    if features:
        require_findable(features, detector.choices)
    if kept:
        ids = {path: each.id for path, each in kept.items()} if features else video_ids(paths)
        outcomes = _through_features(detector, kept, ids, chosen, workers, cluster, progress)
    else:
        outcomes = _directly(detector, paths[0], chosen, progress_within(progress, 0, 1))
    next_save = 0.0
    try:
        for path, outcome in outcomes:
            done[path] = outcome
            if folder and isinstance(outcome, Detection):
                save_evidence(folder, path, outcome.events)
            if outputs and len(done) < len(paths) and (start := time.monotonic()) >= next_save:
                save()
                next_save = start + (time.monotonic() - start) / SAVING_SHARE
    finally:
        save()
    for destination in () if features else kept.values():
        shutil.rmtree(destination.out, ignore_errors=True)
    return findings()


def _unfinished(
    detector: VideoDetector, videos: Sequence[Path], cluster: str | None
) -> dict[Path, Destination]:
    """A folder in the cache for each video's features. One video alone needs none."""
    if cluster:
        raise InputError("a cluster needs `features=`, a folder that all its workers can write")
    if len(videos) == 1:
        return {}
    root = cache_folder().absolute() / "unfinished"
    try:
        require_writable(root / "features")
    except OutputError:
        raise OutputError(
            f"{root}: cannot be written, so the batch could not be resumed; give a folder for "
            "its `features=`, or set XDEVAL_CACHE"
        ) from None
    specs = [(c.name, c.spec.checksum, c.spec.crops, c.spec.precision) for c in detector.choices]
    keys = {video: ascii((os.path.abspath(video), specs)).encode() for video in videos}
    return {
        video: Destination(root / hashlib.sha256(key).hexdigest()[:32], "video")
        for video, key in keys.items()
    }


def _directly(
    detector: VideoDetector, video: Path, rule: AlarmRule, progress: Callable[[float], None]
) -> Iterator[Detected]:
    try:
        yield video, detector.detect(video, rule, progress=progress)
    except InputError as error:
        yield video, failure_message(video, error)


def _through_features(
    detector: VideoDetector,
    destinations: Mapping[Path, Destination],
    ids: Mapping[Path, str],
    rule: AlarmRule,
    workers: int,
    cluster: str | None,
    progress: Progress | None,
) -> Iterator[Detected]:
    for each in extract_each(
        destinations,
        detector.choices,
        device=detector.given_device,
        workers=workers,
        cluster=cluster,
        progress=progress,
        for_detection=True,
    ):
        if each.error:
            yield each.video, each.error
            continue
        streams = {c.name: StreamFiles(destinations[each.video], c) for c in detector.choices}
        record = streams[detector.choices[0].name].record()
        if record is None:
            raise InputError(
                f"{destinations[each.video].out}: the features of {each.video} are not there; "
                "give `features=` a folder that this machine and the workers share"
            )
        recording = Recording(
            each.video, each.notes, each.damaged, record.seconds or 0, record.still or []
        )
        rows = {name: files.load() for name, files in streams.items()}
        try:
            yield each.video, detector.detect_in_rows(recording, ids[each.video], rows, rule)
        except InputError as error:
            yield each.video, failure_message(each.video, error)
