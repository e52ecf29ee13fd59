"""Read a label file of either kind, and refuse one that gives no AP."""

from pathlib import Path

from xdeval.arrays import require_within_limit
from xdeval.benchmark.label_rows import read_rows
from xdeval.benchmark.label_tables import is_events_header, read_events
from xdeval.benchmark.labels import Annotations
from xdeval.errors import InputError, listing, naming
from xdeval.tabular.table import find_table


def read_annotations(path: Path, *, fps: float | None = None) -> Annotations:
    with naming(path):
        table = find_table(path, is_events_header)
        annotations = read_events(table, fps) if table else read_rows(path)
        videos = annotations.videos.values()
        if empty := [video.id for video in videos if video.named_violent and not video.events]:
            raise InputError(f"no interval for violent {listing(empty)}; add each start and end")
        if not any(video.events for video in videos):
            raise InputError(
                "has no violent interval, so AP is undefined. Write rows of `id start end ...`, "
                "or a CSV with the columns video, start_frame, end_frame"
            )
        require_within_limit(sum(video.frame_count or 0 for video in videos) / 16)
    return annotations
