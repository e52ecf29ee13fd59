"""Which videos train, with which video-level labels, and which are kept for the test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xdeval.arrays import Flags
from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.ids import codes_of, is_named_violent, join_key, source_of
from xdeval.benchmark.labels import Video
from xdeval.benchmark.loading import LabelChoice, load_benchmark, training_ids
from xdeval.errors import InputError, counted, listing
from xdeval.features import FeatureIndex, StoredVideo
from xdeval.features.provenance import time_of
from xdeval.features.stored import refuse_any
from xdeval.features.survey import survey
from xdeval.timebase import TimeBase
from xdeval.training.manifest import read_manifest
from xdeval.training.settings import Data


@dataclass(frozen=True)
class Split:
    videos: list[StoredVideo]
    violent: Flags
    test: Benchmark | None
    notes: tuple[str, ...]

    @property
    def streams(self) -> dict[str, int]:
        return {stream.stream: stream.width for stream in self.videos[0].streams}


def split_videos(data: Data, index: FeatureIndex, widths: Mapping[str, int | None]) -> Split:
    """No test video is ever a training video, whatever the labels list."""
    notes = []
    if data.manifest:
        labels, held_out = read_manifest(Path(data.manifest))
        test = _own_test_set(data, index, widths, held_out) if data.annotations else None
    else:
        test = load_benchmark(
            data.benchmark, protocol=data.protocol, annotations=data.annotations, fps=data.fps
        )
        labels = _labels_from_names(test, index.videos(widths))
    test_keys = set(map(join_key, test.ids if test else ()))
    listed = [video for video in labels if join_key(video) not in test_keys]
    if data.manifest and len(listed) < len(labels):
        notes.append(f"{counted(len(labels) - len(listed), 'test video')} kept out of training.")

    if test and not any(index.has(name, video) for name in widths for video in test.ids):
        notes.append("No test video has features, so none is scored.")
        test = None

    present = [video for video in listed if all(index.has(name, video) for name in widths)]
    if missing := sorted(set(listed) - set(present)):
        text = f"{len(missing):,} of {len(listed):,} training videos have no features"
        if not (data.partial and present):
            raise InputError(
                f"{text} in {' or '.join(widths)}: {listing(missing, 3)}. Check `benchmark=` and "
                "`modalities=`, give `manifest=` for your own videos, or give `partial=True` to "
                "train without them"
            )
        notes.append(f"{text}, and were left out.")
    violent = np.array([labels[video] for video in present], bool)
    if violent.all() or not violent.any():
        raise InputError(
            f"{violent.sum()} of the {len(present)} training videos are violent; training needs "
            "both violent and normal ones. Label them with `manifest=FILE`"
        )
    return Split(_headers(index, widths, present), violent, test, tuple(notes))


def hold_out(videos: list[StoredVideo], violent: Flags, share: float) -> Flags:
    """Whole sources for validation: the same for every seed, with both labels on both sides."""
    sources = np.unique([source_of(video.id) for video in videos], return_inverse=True)[1]
    random = np.random.default_rng(0)
    for _ in range(100):
        places = random.permutation(sources.max() + 1)[sources]
        enough = max(np.quantile(places, share), places[violent].min(), places[~violent].min())
        held: Flags = places <= enough
        if len(set(violent[~held].tolist())) == 2:
            return held
    raise InputError("there are too few sources to hold some out; use `select='last'`")


def _labels_from_names(test: Benchmark, found: list[str]) -> dict[str, bool]:
    if test.is_pinned:
        # UCF-Crime's names have no codes, but its normal videos say so.
        names = training_ids(test.dataset)
        return {v: is_named_violent(v) if codes_of(v) else "Normal" not in v for v in sorted(names)}
    if unnamed := [video for video in found if not codes_of(video) and video not in test.ids]:
        raise InputError(f"{listing(unnamed, 3)}: no label in the name; give `manifest=FILE`")
    return {video: is_named_violent(video) for video in found}


def _own_test_set(
    data: Data, index: FeatureIndex, widths: Mapping[str, int | None], held_out: dict[str, bool]
) -> Benchmark:
    """The annotated videos and the manifest's test videos. Lengths may come from the features."""
    time = time_of(index, widths, TimeBase.of_stride(data.stride))
    labels = LabelChoice(
        benchmark=data.benchmark, protocol=data.protocol, annotations=data.annotations, fps=data.fps
    ).load(time)
    listed = set(map(join_key, labels.ids))
    added = [Video(video, fps=labels.fps) for video in held_out if join_key(video) not in listed]
    if unlabelled := [video.id for video in added if held_out[video.id]]:
        raise InputError(f"{data.annotations}: has no interval for violent {listing(unlabelled)}")
    labels = replace(labels, videos=labels.protocol.in_order([*labels.videos, *added]))
    stored = () if labels.has_lengths else _headers(index, widths, labels.ids)
    return Benchmark.of(labels, {video.id: video.snippets for video in stored}, time)


def _headers(
    index: FeatureIndex, widths: Mapping[str, int | None], videos: Iterable[str]
) -> list[StoredVideo]:
    found = survey(index, widths, dict.fromkeys(widths, tuple(videos)))
    refuse_any(found.problems)
    return found.videos
