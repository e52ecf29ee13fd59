"""One video's files in one stream, in the benchmark's layout, written row by row."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from xdeval.arrays import Array
from xdeval.assets import checksum_of
from xdeval.errors import InputError
from xdeval.features.provenance import ExtractionRecord, read_record, record_path, write_record
from xdeval.files import atomic_write
from xdeval.video.plans import OFFICIAL_CROPS, Plan
from xdeval.video.recording import Recording
from xdeval.video.weights import OFFICIAL


def stream_folder(stream: str) -> Path:
    return Path(OFFICIAL[stream].folder if stream in OFFICIAL else stream)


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
    plan: Plan
    video_id: str
    video_checksum: str

    @property
    def files(self) -> list[Path]:
        return self._possible_files[: self.plan.spec.crops]

    @property
    def _possible_files(self) -> list[Path]:
        endings = ["vggish"] if self.plan.stream == "audio" else range(OFFICIAL_CROPS)
        folder = self.out / stream_folder(self.plan.stream)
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
        same = (record.spec, record.video_checksum) == (self.plan.spec, self.video_checksum)
        return record if same and record.files and record.files == self._checksums() else None

    @contextmanager
    def writer(self, recording: Recording) -> Iterator[RowWriter]:
        """Earlier features survive any failure before the last row."""
        path, spec = record_path(self.files[0]), self.plan.spec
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
