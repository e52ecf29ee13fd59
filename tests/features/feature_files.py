"""Small synthetic feature folders, in the official layout."""

import numpy as np


def write_video(folder, video, rows, *, crops=2, widths=(8, 4), audio_rows=None, seed=0):
    random = np.random.default_rng([seed, *video.encode()])
    rgb = random.random((crops, rows, widths[0]), np.float32)
    audio = random.random((audio_rows or rows, widths[1]), np.float32)
    for crop, values in enumerate(rgb):
        save(rgb_path(folder, video, crop), values)
    save(audio_path(folder, video), audio)
    return rgb, audio


def rgb_path(folder, video, crop=0):
    return folder / f"i3d-features/RGBTest/{video}__{crop}.npy"


def audio_path(folder, video):
    return folder / f"vggish-features/test/{video}__vggish.npy"


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values)


def snippets_of(benchmark):
    return dict(zip(benchmark.ids, ((benchmark.frame_counts - 1) // 16).tolist(), strict=True))


def write_audible_events(folder, benchmark):
    """Every test video, with a first audio column that is high in the violent snippets."""
    labels = np.split(benchmark.frame_labels()[8::16], benchmark.first_frames[1:-1] // 16)
    for video, violent in zip(benchmark.ids, labels, strict=True):
        _, audio = write_video(folder, video, len(violent))
        audio[:, 0] += 2 * violent
        save(audio_path(folder, video), audio)
