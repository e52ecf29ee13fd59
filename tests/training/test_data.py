from collections import Counter
from pathlib import PurePath

import numpy as np
import pytest

import xdeval
from xdeval.benchmark import LabelChoice
from xdeval.features import find_features, select_videos
from xdeval.timebase import SNIPPETS
from xdeval.training.batches import Batches
from xdeval.training.examples import read_folders, read_manifest
from xdeval.training.folds import assign_folds, hold_out
from xdeval.training.request import Request
from xdeval.training.split import split_videos
from xdeval.training.store import open_store


@pytest.fixture
def numbered(tmp_path):
    """Each row holds its video, crop and place. Video 2 has one row fewer of audio."""
    for stream in ("rgb", "audio"):
        (tmp_path / stream).mkdir()
    for video, rows in enumerate([3, 450, 41]):
        for crop in range(5):
            np.save(
                tmp_path / f"rgb/v{video}__{crop}.npy",
                [[video, crop, t] for t in range(rows)] * np.ones(3),
            )
        np.save(
            tmp_path / f"audio/v{video}.npy",
            [[video, t] for t in range(rows - video // 2)] * np.ones(2),
        )
    return lambda segments=0: open_store(
        select_videos(tmp_path, {"rgb": 3, "audio": 2}), 200, segments, tmp_path / "s"
    )


def test_the_store_is_packed_once_and_rebuilt_when_a_source_changes(numbered, tmp_path):
    def stored():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("s/*.f32")}

    numbered()
    before = stored()
    numbered()
    assert stored() == before
    (tmp_path / "s/v1-killed.long-ago.part").touch()
    np.save(tmp_path / "audio/v0.npy", np.full((3, 2), 7.0))
    assert numbered().rows[1][:3].tolist() == [[7, 7]] * 3
    assert (len(stored()), len(stored().items() & before.items())) == (2, 1)
    assert not list(tmp_path.glob("s/*.part"))


def epoch(store, device="cpu", batch_size=4, **declared):
    violent = np.array([False, True, False])
    batches = Batches(
        store=store,
        violent=violent,
        classes=violent[:, None],
        videos=np.arange(3),
        method=type("Declared", (xdeval.Method,), declared),
        batch_size=batch_size,
        device=device,
    )
    return batches.epoch(1, np.random.default_rng(0))


@pytest.mark.parametrize("separable", [True, False])
@pytest.mark.parametrize("room", [0, 1])
def test_an_epoch_has_each_crop_once_with_its_own_audio_and_label(
    numbered, separable, device, room, monkeypatch
):
    monkeypatch.setattr("xdeval.training.batches.SHARE_OF_FREE_GPU_MEMORY", room)
    monkeypatch.setattr("xdeval.training.batches.CPU_PART_ROWS", 400)
    steps = {0: [0, 1, 2], 1: [t * 449 // 199 for t in range(200)], 2: list(range(40))}
    seen = []
    for parts in epoch(numbered(), device, separable=separable):
        assert separable or len(parts) == 1
        for part in parts:
            assert part.classes[:, 0].tolist() == part.labels.tolist()
            for rgb, audio, real, label in zip(*part.streams, part.real, part.labels, strict=True):
                video, crop = map(int, rgb[0, :2])
                assert rgb[real].tolist() == [[video, crop, t] for t in steps[video]]
                assert audio.tolist() == [[video, t] for t in np.resize(steps[video], len(audio))]
                assert label == (video == 1)
                seen.append((video, crop))
    assert sorted(seen) == [(video, crop) for video in range(3) for crop in range(5)]


def test_paired_batches_have_normal_videos_and_then_violent_ones(numbered):
    drawn = Counter()
    for (batch,) in epoch(numbered(), sampler="paired", batch_size=6):
        assert batch.labels.tolist() == [0, 0, 0, 1, 1, 1]
        drawn.update(map(tuple, batch.streams[0][:3, 0, :2].tolist()))
    assert list(drawn.values()) == [1] * 9
    for (batch,) in epoch(numbered(), sampler="paired", batch_size=2, crops_together=True):
        assert (batch.crops, batch.labels.tolist()) == (5, [0] * 5 + [1] * 5)
        assert batch.streams[0][:, 0, 1].tolist() == [0, 1, 2, 3, 4] * 2


def test_segments_are_the_means_of_equal_parts(numbered):
    means = numbered(segments=10).rows[1][:, 1].reshape(3, 10).tolist()
    assert means[0] == [0] * 4 + [1] * 3 + [2] * 3
    assert means[1:] == [[45 * at + 22 for at in range(10)], [4 * at + 1.5 for at in range(10)]]


def manifest(tmp_path, text, places=(), normal=()):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    places = {video: PurePath(path) for video, path in dict(places).items()}
    return read_manifest(tmp_path / "labels.csv", places, normal)


@pytest.mark.parametrize(
    "text",
    [
        "video,label\na.mp4,1\nb.mp4,0",
        "\ufeffMy clips;\n\nFile;Violent\nclips/a;TRUE\nclips/b;FALSE\n",
        "video\tclass\na\tFight\nb\tNormal",
        "video,label\na,fight\nb,noFight",
        "video,label\na,Shooting\nb,Normal_Videos",
        "video,label,split\na,1.0,train\nb,0.0,\nc,1,TEST\nd,0,val",
    ],
)
def test_manifests(tmp_path, text):
    found = {e.id: e.violent for e in manifest(tmp_path, text) if e.split == "train"}
    assert found == {"a": True, "b": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1\nb,0", "needs a header"),
        ("video,label\na,1\nA.mp4,0", "line 3: .* listed twice"),
        ("video,label\na,1\nb,", "line 3: b needs"),
        ("video,label\na,1\nb,-1", "whether -1"),
        ("video,label\na,1\nb,0\nc,unsure", "whether unsure"),
        ("video,label\na,1\nb,0\nc,0.1", "whether 0.1"),
        ("video,label\na,10\nb,0", "whether 10"),
        ("video,label\na,fight\nb,nromal\nc,normal", "whether nromal.*`normal="),
        ("video,label,split\na,1,later", "unknown split"),
        ("video,label\na_label_A,1\nb_label_G-0-0,0", "contradicts the _label_"),
    ],
)
def test_manifest_refusals(tmp_path, text, message):
    with pytest.raises(xdeval.InputError, match=message):
        manifest(tmp_path, text)


def test_a_manifests_folders_tell_namesakes_apart(tmp_path):
    places = {"Fight-0": "/x/Fight/0.avi", "NonFight-0": "/x/NonFight/0.avi", "1": "/x/Fight/1.avi"}
    rows = "video,class,camera\nNonFight/0.avi,calm,c1\nC:\\y\\Fight\\0.avi,brawl,C2\n1,brawl,\n"
    found = manifest(tmp_path, rows + "Other/0.avi,calm,", places, ["calm"])
    assert [(e.id, e.classes, e.source) for e in found] == [
        ("1", ("brawl",), "1"),
        ("Fight-0", ("brawl",), "c2"),
        ("NonFight-0", (), "c1"),
        ("Other-0", (), "Other-0"),  # It has no features, and takes no other video's.
    ]
    with pytest.raises(xdeval.InputError, match="could be any of Fight-0, NonFight-0"):
        manifest(tmp_path, "video,label\n0.avi,1", places)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("fight/a noFight/b", [(True, "", "train"), (False, "", "train")]),
        ("train/Fight/a val/NonFight/b", [(True, "", "train"), (False, "", "val")]),
        ("riot/test/a normal/train/b", [(True, "", "test"), (False, "", "train")]),
        ("cam1/riot/a cam2/normal/b", [(True, "cam1", "train"), (False, "cam2", "train")]),
        ("riot/cam1/a normal/cam2/b", [(True, "cam1", "train"), (False, "cam2", "train")]),
        ("train/a test/b", None),
        ("falls/a normal/b", "whether falls is violent"),
        ("riot/a normal/b c", "c lies in no class"),
    ],
)
def test_class_folders(paths, expected):
    places = {PurePath(path).name: PurePath("/clips", path) for path in paths.split()}
    if isinstance(expected, str):
        with pytest.raises(xdeval.InputError, match=expected):
            read_folders(places)
    else:
        found = read_folders(places)
        assert (found and [(e.violent, e.group, e.split) for e in found]) == expected


def test_folds_keep_groups_whole_and_labels_even():
    random = np.random.default_rng(0)
    groups = random.integers(40, size=300)
    violent = random.random(300) < groups / 40
    folds = assign_folds(groups, violent, 5)
    assert len(set(zip(groups, folds, strict=True))) == 40
    assert all(np.ptp(np.bincount(folds[violent == side])) <= 6 for side in (False, True))
    held = hold_out(groups, violent, 0.1)
    assert 0.09 < held.mean() < 0.15
    assert not set(groups[held]) & set(groups[~held])


@pytest.mark.parametrize(
    ("name", "listed", "counts"),
    [
        ("xd-violence", "list/audio.list", (3954, 1905, 6)),
        ("ucf-crime", "list/Anomaly_Train.txt", (1610, 810, 13)),
    ],
)
def test_the_benchmarks_splits(mirrored, tmp_path, name, listed, counts):
    training = [
        line.rpartition("/")[2].removesuffix("__vggish.npy")
        for line in mirrored(listed).read_text().split()
    ]
    (tmp_path / "rgb").mkdir()
    np.save(tmp_path / "one.npy", np.ones((1, 2)))
    for video in training:
        (tmp_path / f"rgb/{video}.npy").hardlink_to(tmp_path / "one.npy")

    def split():
        request = Request(features=(), labels=LabelChoice(benchmark=name))
        return split_videos(request, find_features(tmp_path / "rgb"), {"rgb": None}, SNIPPETS)

    found = split()
    assert (len(found.videos), found.violent.sum(), len(found.classes)) == counts
    sources = [video.id.partition("__#")[0] for video in found.videos]
    assert len(set(zip(sources, found.groups(), strict=True))) == len(set(sources))
    (tmp_path / f"rgb/{training[0]}.npy").unlink()
    with pytest.raises(xdeval.InputError, match=r"1 of .* training videos have no features"):
        split()
