"""Which videos train, which choose the epoch or the threshold, and which are kept for a test."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xdeval.arrays import Flags, Integers
from xdeval.benchmark import Benchmark, LabelChoice, Labels
from xdeval.benchmark.classes import Classes, normal_words
from xdeval.benchmark.ids import codes_of, join_key
from xdeval.benchmark.labels import Video
from xdeval.benchmark.loading import training_ids
from xdeval.detectors.leaks import Marks, TrainingVideos
from xdeval.errors import InputError, counted, listing
from xdeval.features import FeatureIndex, StoredVideo, select_videos
from xdeval.features.stored import refuse_any
from xdeval.features.survey import survey
from xdeval.timebase import TimeBase
from xdeval.training.examples import Example, named_example, places_of, read_folders, read_manifest
from xdeval.training.request import Request

Widths = Mapping[str, int | None]


@dataclass(frozen=True)
class Split:
    examples: list[Example]
    """Every video that has a video-level label, whichever part it is in."""
    videos: list[StoredVideo]
    marks: list[Marks]
    test: Benchmark | None
    """The videos that have frame labels. None of them is among the examples."""
    test_videos: list[StoredVideo]
    labels: LabelChoice
    """What `test` was loaded from."""
    is_own: bool
    """Whether a manifest or class folders gave the labels."""
    notes: tuple[str, ...]

    @property
    def streams(self) -> dict[str, int]:
        return {stream.stream: stream.width for stream in self.videos[0].streams}

    @property
    def violent(self) -> Flags:
        return np.array([example.violent for example in self.examples], bool)

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of the training videos, each as it is first spelt."""
        names = [name for at in self.part("train") for name in self.examples[at].classes]
        return tuple(sorted({join_key(name): name for name in reversed(names)}.values()))

    def part(self, name: str) -> Integers:
        return np.flatnonzero([example.split == name for example in self.examples])

    def groups(self) -> Integers:
        """A number for each example's source. Copies of one video join their sources."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        firsts: dict[tuple[int, str], int] = {}
        links = [
            (at, firsts.setdefault(key, at))
            for at, (example, marks) in enumerate(zip(self.examples, self.marks, strict=True))
            for key in enumerate((example.source, *marks[1:]))
            if key[1]
        ]
        rows, columns = np.array(links).T
        graph = coo_array((np.ones(len(links)), (rows, columns)), shape=[len(self.examples)] * 2)  # type: ignore[call-overload]
        return connected_components(graph, directed=False)[1].astype(np.int64)


def split_videos(request: Request, index: FeatureIndex, widths: Widths, time: TimeBase) -> Split:
    """No test video is ever a training video, whatever the labels list."""
    examples, labels, choice, is_own = _read_labels(request, index, widths, time)
    notes, test, test_videos = [], None, []
    if labels and not any(index.has(name, video) for name in widths for video in labels.ids):
        notes.append("No test video has features, so none is scored.")
    elif labels:
        test = _test_set(labels, examples, index, widths, time)
    tested = set(map(join_key, test.ids if test else labels.ids if labels else ()))
    withheld = [e for e in examples if join_key(e.id) in tested and e.split != "test"]
    examples = [example for example in examples if join_key(example.id) not in tested]

    present = [each for each in examples if all(index.has(name, each.id) for name in widths)]
    if missing := sorted({each.id for each in examples} - {each.id for each in present}):
        text = f"{len(missing):,} of {len(examples):,} training videos have no features"
        if not (request.partial and present):
            raise InputError(
                f"{text} in {' or '.join(widths)}: {listing(missing, 3)}. Check `benchmark=` and "
                "`modalities=`, give `manifest=` for your own videos, or give `partial=True` to "
                "train without them"
            )
        notes.append(f"{text}, and were left out.")
    _require_both_kinds(present)
    videos = _headers(index, widths, [example.id for example in present])
    if test:
        found = {stream.stream: stream.width for stream in videos[0].streams}
        test_videos = select_videos(
            index, found, benchmark=test, time=time, partial=request.partial
        )

    marks = list(map(Marks.of, videos))
    held = [mark for mark, example in zip(marks, present, strict=True) if example.split != "train"]
    held += map(Marks.of, test_videos if test and (is_own or not test.is_pinned) else ())
    others = TrainingVideos(tuple(held))
    kept = [at for at, e in enumerate(present) if e.split != "train" or not others.has(*marks[at])]
    if is_own and withheld:
        notes.append(f"{counted(len(withheld), 'test video')} kept out of training.")
    if copies := len(present) - len(kept):
        notes.append(f"Left out {counted(copies, 'training video')} that copy held-out ones.")
    present = [present[at] for at in kept]
    _require_both_kinds(present)
    if is_own:
        notes += _describe(present)
    videos, marks = [videos[at] for at in kept], [marks[at] for at in kept]
    return Split(present, videos, marks, test, test_videos, choice, is_own, tuple(notes))


def _read_labels(
    request: Request, index: FeatureIndex, widths: Widths, time: TimeBase
) -> tuple[list[Example], Labels | None, LabelChoice, bool]:
    choice, found = request.labels, index.videos(widths)
    normal = normal_words(choice.normal)
    if not request.manifest and not choice.annotations:
        if choice.benchmark is None and not all(map(codes_of, found)):
            if own := read_folders(places_of(index, widths), normal):
                return own, None, choice, True
            if not any(map(codes_of, found)):
                raise _unlabelled(found)
        labels = choice.load(time)
        return list(map(named_example, sorted(training_ids(labels.dataset)))), labels, choice, False
    if request.manifest and not choice.annotations:
        return (
            read_manifest(Path(request.manifest), places_of(index, widths), normal),
            None,
            choice,
            True,
        )

    labels, choice = _own_test_labels(choice, time)
    if request.manifest:
        examples = read_manifest(Path(request.manifest), places_of(index, widths), normal)
        return examples, labels, choice, True
    if missing := labels.missing_normal_videos:
        raise InputError(
            f"{labels.path}: does not name {missing} of {labels.dataset.title}'s normal test "
            "videos, so they would be trained on. Leave out `annotations=`, or list every test "
            "video with its frames in `lengths=FILE`"
        )
    tested = set(map(join_key, labels.ids))
    others = [video for video in found if join_key(video) not in tested]
    if not (unnamed := [video for video in others if not codes_of(video)]):
        return list(map(named_example, others)), labels, choice, False
    if own := read_folders(places_of(index, widths), normal):
        return own, labels, choice, True
    raise _unlabelled(unnamed)


def _unlabelled(videos: Sequence[str]) -> InputError:
    return InputError(
        f"nothing labels {listing(videos, 3)}. Extract the videos from a folder for each class, "
        "give `manifest=FILE`, or name their public set with `benchmark=`"
    )


def _own_test_labels(choice: LabelChoice, time: TimeBase) -> tuple[Labels, LabelChoice]:
    """The `normal` words may be those of the training labels alone."""
    try:
        return choice.load(time), choice
    except InputError:
        if not choice.normal:
            raise
    choice = replace(choice, normal=None)
    return choice.load(time), choice


def _test_set(
    labels: Labels, examples: list[Example], index: FeatureIndex, widths: Widths, time: TimeBase
) -> Benchmark:
    """The labelled videos and the test split's normal ones. Lengths may come from the features."""
    listed = set(map(join_key, labels.ids))
    added = [e for e in examples if e.split == "test" and join_key(e.id) not in listed]
    if unlabelled := [example.id for example in added if example.violent]:
        raise InputError(f"{labels.path}: has no interval for violent {listing(unlabelled)}")
    if added:
        videos = [*labels.videos, *(Video(example.id, fps=labels.fps) for example in added)]
        labels = replace(labels, videos=labels.protocol.in_order(videos))
    stored = () if labels.has_lengths else _headers(index, widths, labels.ids)
    return Benchmark.of(labels, {video.id: video.snippets for video in stored}, time)


def _require_both_kinds(examples: Iterable[Example]) -> None:
    violent = [example.violent for example in examples if example.split == "train"]
    if len(set(violent)) < 2:
        raise InputError(
            f"{sum(violent)} of the {len(violent)} training videos are violent; training needs "
            "both violent and normal ones. Check their labels, or give those in `manifest=FILE`"
        )


def _describe(examples: Sequence[Example]) -> list[str]:
    classes = Classes([each.violent for each in examples], [each.kind for each in examples])
    notes = [classes.describe("Videos")]
    if len(parts := Counter(example.split for example in examples)) > 1:
        notes.append(f"Videos by split: {listing(f'{name} {n:,}' for name, n in parts.items())}.")
    trained = {example.source for example in examples if example.split == "train"}
    if shared := sorted({e.source for e in examples if e.split != "train"} & trained):
        notes.append(
            f"{counted(len(shared), 'group')} ({listing(shared, 3)}) have videos both in training "
            "and held out, so the figures may be too high for new footage."
        )
    return notes


def _headers(index: FeatureIndex, widths: Widths, videos: Iterable[str]) -> list[StoredVideo]:
    found = survey(index, widths, dict.fromkeys(widths, tuple(videos)))
    refuse_any(found.problems)
    return found.videos
