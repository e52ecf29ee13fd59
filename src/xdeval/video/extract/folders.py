"""Videos to a folder of features in the benchmark's layout, resumably, here or on a cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from xdeval.accel.devices import choose_device
from xdeval.arrays import Array
from xdeval.assets import checksum_of
from xdeval.benchmark.ids import join_key, video_name
from xdeval.detectors import Precision
from xdeval.errors import InputError, XdevalError, naming
from xdeval.executors import run_jobs
from xdeval.features import Progress, find_features
from xdeval.features.provenance import ExtractionRecord, read_record, record_path, write_record
from xdeval.features.streams import stream_of_folder
from xdeval.files import PathLike, atomic_write
from xdeval.records import Result
from xdeval.video.decode.files import (
    Recording,
    Videos,
    find_videos,
    open_file,
    progress_within,
    require_distinct_names,
)
from xdeval.video.extract.agreement import Agreement, comparable, compare_features
from xdeval.video.extract.backbones.base import WeightsError
from xdeval.video.extract.choices import StreamChoice, WeightPaths, choose_streams
from xdeval.video.extract.extractor import Extractor


class RowWriter:
    """Appends to one .npy file a crop."""

    def __init__(self, files: list[BinaryIO]) -> None:
        self._files = files
        self.snippets = 0

    def append(self, rows: Array) -> None:
        self.snippets += rows.shape[1]
        header = {"descr": "<f4", "fortran_order": False, "shape": (self.snippets, rows.shape[2])}
        for file, values in zip(self._files, rows, strict=True):
            file.seek(0)  # NumPy pads the header so that its length stays as the row count grows.
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, 2)
            file.write(values.astype("<f4").tobytes())


@dataclass(frozen=True)
class Target:
    out: Path
    choice: StreamChoice
    video_id: str
    video_checksum: str

    @property
    def files(self) -> list[Path]:
        return self._possible_files[: self.choice.spec.crops]

    @property
    def _possible_files(self) -> list[Path]:
        endings = self.choice.file_endings
        folder = self.out / self.choice.folder
        return [folder / f"{self.video_id}__{ending}.npy" for ending in endings]

    def current_record(self) -> ExtractionRecord | None:
        """The record, if the files are intact and were made from this video by this spec."""
        record = read_record(record_path(self.files[0]))
        if record is None:
            if found := [file for file in self._possible_files if file.exists()]:
                raise InputError(
                    f"{found[0]} was not written by xdeval, and would be lost; "
                    "choose another `out=`, or remove it"
                )
            return None
        same = (record.spec, record.video_checksum) == (self.choice.spec, self.video_checksum)
        return record if same and record.files and record.files == self._checksums() else None

    @contextmanager
    def writer(self, recording: Recording) -> Iterator[RowWriter]:
        """Earlier features survive any failure before the last row."""
        path, spec = record_path(self.files[0]), self.choice.spec
        with ExitStack() as stack:
            rows = RowWriter([stack.enter_context(atomic_write(file)) for file in self.files])
            yield rows
            # A crash among the renames must not leave old and new crops under a full record.
            write_record(path, ExtractionRecord(spec=spec, video_checksum=self.video_checksum))
        for surplus in self._possible_files[spec.crops :]:
            surplus.unlink(missing_ok=True)
        record = ExtractionRecord(
            spec=spec,
            video_checksum=self.video_checksum,
            files=self._checksums(),
            snippets=rows.snippets,
            notes=recording.notes,
            damaged=recording.damaged,
        )
        write_record(path, record)

    def _checksums(self) -> dict[str, str]:
        return {file.name: checksum_of([file]) for file in self.files if file.is_file()}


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
    crops: int | None = None,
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
    choices = choose_streams(streams, crops=crops, precision=precision, weights=weights)
    _require_findable(folder, choices)
    if device and not cluster:
        choose_device(device)
    if official := compare and find_features(compare):
        comparable(
            official, [choice.name for choice in choices], [video_name(p.name) for p in paths]
        )
    done: dict[Path, Extracted] = {}

    def advance(share: float) -> None:
        progress_within(progress, len(done), len(paths))(share)

    here = workers == 1 and cluster is None
    work = partial(_extract, folder, choices, device, advance if here else None)
    # Workers on a cluster have working folders of their own.
    given = {path if here else path.absolute(): path for path in paths}
    for job, outcome in run_jobs(work, given, workers=workers, cluster=cluster):
        if isinstance(outcome, Exception):
            outcome = Extracted(job, "failed", error=failure_message(job, outcome))
        done[given[job]] = outcome
        advance(0)
    any_features = any(video.snippets for video in done.values())
    agreement = compare_features(folder, official) if official and any_features else []
    names = [choice.name for choice in choices]
    return Extraction(Path(out), names, [done[path] for path in paths], agreement)


def failure_message(video: Path, error: Exception) -> str:
    """What is wrong with one video. A fault that every video would meet is raised instead."""
    if not isinstance(error, XdevalError):
        return f"{video}: {type(error).__name__}: {error}"
    if isinstance(error, WeightsError) or not isinstance(error, InputError):
        raise error
    return str(error)


def _require_findable(out: Path, choices: list[StreamChoice]) -> None:
    for choice in choices:
        found = stream_of_folder(out.parts, choice.folder.parts)
        if found != choice.name and choice.file_endings != ["vggish"]:
            raise InputError(
                f"{out / choice.folder} would be read back as the stream {found}, "
                f"not {choice.name}; choose another `out=`, or name the stream with NAME="
            )


def _extract(
    out: Path,
    choices: list[StreamChoice],
    device: str | None,
    progress: Callable[[float], None] | None,
    video: Path,
) -> Extracted:
    with naming(video), open_file(video):
        name = video_name(video.name)
        if name.startswith(".") or not join_key(name):
            raise InputError("its features would not be found under this name; rename it")
        checksum = checksum_of([video])
        targets = [Target(out, choice, name, checksum) for choice in choices]
        records = [target.current_record() for target in targets]
    current = [record for record in records if record]
    notes = [note for record in current for note in record.notes]
    damaged = any(record.damaged for record in current)
    stale = [target for target, record in zip(targets, records, strict=True) if not record]
    if not stale:
        return Extracted(video, "skipped", current[0].snippets, [*dict.fromkeys(notes)], damaged)
    extractor, recording = Extractor([target.choice for target in stale], device), Recording(video)
    with ExitStack() as stack:
        writers = [stack.enter_context(target.writer(recording)) for target in stale]
        for rows in extractor.read(recording, progress):
            for writer, values in zip(writers, rows.values(), strict=True):
                writer.append(values)
    notes = [*dict.fromkeys(notes + recording.notes)]
    return Extracted(video, "extracted", writers[0].snippets, notes, damaged or recording.damaged)
