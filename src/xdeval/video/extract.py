"""Videos to feature files, resumably, here or on a cluster."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from xdeval.assets import checksum_of
from xdeval.benchmark.ids import join_key, video_name
from xdeval.detectors import Precision
from xdeval.detectors.modules import choose_device
from xdeval.errors import InputError, XdevalError, naming
from xdeval.executors import run_jobs
from xdeval.features import Progress, find_features
from xdeval.features.streams import stream_of_folder
from xdeval.files import PathLike
from xdeval.records import Result
from xdeval.video.agreement import Agreement, comparable, compare_features
from xdeval.video.extractor import Extractor
from xdeval.video.plans import OFFICIAL_CROPS, Plan, WeightPaths, plans_for_streams
from xdeval.video.recording import (
    Recording,
    Videos,
    find_videos,
    open_file,
    progress_within,
    require_distinct_names,
)
from xdeval.video.storing import Target, stream_folder
from xdeval.video.weights import WeightsError


@dataclass(frozen=True)
class Extracted:
    video: Path
    status: Literal["extracted", "skipped", "failed"]
    snippets: int = 0
    notes: list[str] = field(default_factory=list)
    damaged: bool = False
    """Only a part could be read. The features are of that part."""
    error: str | None = None


@dataclass(frozen=True)
class Extraction(Result):
    out: Path
    streams: list[str]
    videos: list[Extracted]
    agreement: list[Agreement]

    @property
    def complete(self) -> bool:
        return not any(video.error or video.damaged for video in self.videos)


def extract_features(
    videos: Videos,
    out: PathLike,
    *,
    streams: str | Iterable[str] = "rgb,audio",
    crops: int = OFFICIAL_CROPS,
    precision: Precision = "float32",
    device: str | None = None,
    weights: WeightPaths = None,
    compare: PathLike | None = None,
    workers: int = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Extraction:
    """A video that cannot be read is reported in the result, and does not stop the others.

    `compare` is a folder of official features to measure `out` against.
    """
    paths, folder = find_videos(videos), Path(os.path.abspath(out))
    require_distinct_names(paths)
    plans = plans_for_streams(streams, crops=crops, precision=precision, weights=weights)
    _require_findable(folder, plans)
    if device and not cluster:
        choose_device(device)
    if official := compare and find_features(compare):
        comparable(official, [plan.stream for plan in plans], [video_name(p.name) for p in paths])
    done: dict[Path, Extracted] = {}

    def advance(share: float) -> None:
        progress_within(progress, len(done), len(paths))(share)

    here = workers == 1 and cluster is None
    work = partial(_extract, folder, plans, device, advance if here else None)
    # Workers on a cluster have working folders of their own.
    given = {path if here else path.absolute(): path for path in paths}
    for job, outcome in run_jobs(work, given, workers=workers, cluster=cluster):
        if isinstance(outcome, Exception):
            outcome = Extracted(job, "failed", error=failure_message(job, outcome))
        done[given[job]] = outcome
        advance(0)
    any_features = any(video.snippets for video in done.values())
    agreement = compare_features(folder, official) if official and any_features else []
    names = [plan.stream for plan in plans]
    return Extraction(Path(out), names, [done[path] for path in paths], agreement)


def failure_message(video: Path, error: Exception) -> str:
    """What is wrong with one video. A fault that every video would meet is raised instead."""
    if not isinstance(error, XdevalError):
        return f"{video}: {type(error).__name__}: {error}"
    if isinstance(error, WeightsError) or not isinstance(error, InputError):
        raise error
    return str(error)


def _require_findable(out: Path, plans: list[Plan]) -> None:
    for plan in plans:
        found = stream_of_folder(out.parts, stream_folder(plan.stream).parts)
        if found != plan.stream and plan.stream != "audio":
            raise InputError(
                f"{out / stream_folder(plan.stream)} would be read back as the stream {found}, "
                f"not {plan.stream}; choose another `out=`, or name the stream with NAME="
            )


def _extract(
    out: Path,
    plans: list[Plan],
    device: str | None,
    progress: Callable[[float], None] | None,
    video: Path,
) -> Extracted:
    with naming(video), open_file(video):
        name = video_name(video.name)
        if name.startswith(".") or not join_key(name):
            raise InputError("its features would not be found under this name; rename it")
        checksum = checksum_of([video])
        targets = [Target(out, plan, name, checksum) for plan in plans]
        records = [target.current_record() for target in targets]
    current = [record for record in records if record]
    notes = [note for record in current for note in record.notes]
    damaged = any(record.damaged for record in current)
    stale = [target for target, record in zip(targets, records, strict=True) if not record]
    if not stale:
        return Extracted(video, "skipped", current[0].snippets, [*dict.fromkeys(notes)], damaged)
    extractor, recording = Extractor([target.plan for target in stale], device), Recording(video)
    with ExitStack() as stack:
        writers = [stack.enter_context(target.writer(recording)) for target in stale]
        for rows in extractor.read(recording, progress):
            for writer, values in zip(writers, rows.values(), strict=True):
                writer.append(values)
    notes = [*dict.fromkeys(notes + recording.notes)]
    return Extracted(video, "extracted", writers[0].snippets, notes, damaged or recording.damaged)
