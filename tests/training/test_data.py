import numpy as np
import pytest

import xdeval
from xdeval.features import find_features, select_videos
from xdeval.training.batches import Batches
from xdeval.training.manifest import read_manifest
from xdeval.training.settings import Data
from xdeval.training.store import open_store
from xdeval.training.videos import hold_out, split_videos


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
    return lambda: open_store(select_videos(tmp_path, {"rgb": 3, "audio": 2}), 200, tmp_path / "s")


@pytest.mark.parametrize("padded", [True, False])
@pytest.mark.parametrize("room", [0, 1])
def test_an_epoch_has_each_crop_once_with_its_own_audio_and_label(
    numbered, padded, device, room, monkeypatch
):
    monkeypatch.setattr("xdeval.training.readers.SHARE_OF_FREE_GPU_MEMORY", room)
    batches = Batches(numbered(), np.array([False, True, False]), np.arange(15), 4, device, padded)
    steps = {0: [0, 1, 2], 1: [t * 449 // 199 for t in range(200)], 2: list(range(40))}
    seen = []
    for chunk in (c for batch in batches.shuffled(np.random.default_rng(0)) for c in batch):
        assert padded or chunk.real.all()
        for rgb, audio, real, label in zip(*chunk.streams, chunk.real, chunk.labels, strict=True):
            video, crop = map(int, rgb[0, :2])
            assert rgb[real].tolist() == [[video, crop, t] for t in steps[video]]
            assert audio[real].tolist() == [[video, t] for t in steps[video]]
            assert label == (video == 1)
            seen.append((video, crop))
    assert sorted(seen) == [(video, crop) for video in range(3) for crop in range(5)]


def test_the_store_is_packed_once_and_rebuilt_when_a_source_changes(numbered, tmp_path):
    def stored():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("s/*.f32")}

    numbered()
    before = stored()
    numbered()
    assert stored() == before
    np.save(tmp_path / "audio/v0.npy", np.full((3, 2), 7.0))
    assert numbered().rows[1][:3].tolist() == [[7, 7]] * 3
    assert (len(stored()), len(stored().items() & before.items())) == (2, 1)


@pytest.mark.parametrize(
    "text",
    [
        "video,label\na.mp4,1\nb.mp4,0",
        "\ufeffMy clips;\n\nFile;Violent\nclips/a;TRUE\nclips/b;FALSE\n",
        "video\tclass\na\tFight\nb\tNormal",
        "video,label,split\na,1.0,train\nb,0.0,\nc,1,TEST",
    ],
)
def test_manifests(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    assert read_manifest(tmp_path / "labels.csv")[0] == {"a": True, "b": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1\nb,0", "needs a header"),
        ("video,label\na,1\nA.mp4,0", "line 3: .* listed twice"),
        ("video,label\na,1\nb,", "line 3: b needs"),
        ("video,label\na,1\nb,-1", "line 3: b needs"),
        ("video,label\na,1\nb,0\nc,unsure", "whether unsure"),
        ("video,label\na,1\nb,0\nc,0.1", "whether 0.1"),
        ("video,label\na,10\nb,0", "whether 10"),
        ("video,label\na,fight\nb,calm", "whether calm, fight"),
        ("video,label,split\na,1,dev", "unknown split"),
    ],
)
def test_manifest_refusals(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(xdeval.InputError, match=message):
        read_manifest(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("name", "listed", "counts"),
    [
        ("xd-violence", "list/audio.list", (3954, 1905)),
        ("ucf-crime", "list/Anomaly_Train.txt", (1610, 810)),
    ],
)
def test_the_benchmarks_splits(mirrored, tmp_path, name, listed, counts):
    training = [
        line.rpartition("/")[2].removesuffix("__vggish.npy")
        for line in mirrored(listed).read_text().split()
    ]
    (tmp_path / "rgb").mkdir()
    np.save(tmp_path / "one.npy", np.ones((1, 2)))
    for video in [*training, *xdeval.load_benchmark(name).ids]:
        (tmp_path / f"rgb/{video}.npy").hardlink_to(tmp_path / "one.npy")
    data = Data(features=(), benchmark=name)
    split = split_videos(data, find_features(tmp_path / "rgb"), {"rgb": None})
    assert (len(split.videos), split.violent.sum()) == counts

    held = hold_out(split.videos, split.violent, 0.1)
    sources = np.array([video.id.partition("__#")[0] for video in split.videos])
    assert 0.09 < held.mean() < 0.13
    assert not set(sources[held]) & set(sources[~held])

    (tmp_path / f"rgb/{training[0]}.npy").unlink()
    with pytest.raises(xdeval.InputError, match=r"1 of .* training videos have no features"):
        split_videos(data, find_features(tmp_path / "rgb"), {"rgb": None})
