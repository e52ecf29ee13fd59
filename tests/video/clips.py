"""Synthetic clips, written on the fly."""

import heapq
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

DARK, BRIGHT = 30, 220
TICK = Fraction(1, 90_000)


def flat(level, size=(48, 64)):
    return np.full((*size, 3), level, np.uint8)


def alive(level, time):
    """Neither blank nor frozen, by a flickering strip that a centre crop leaves out."""
    pixels = flat(level)
    pixels[:24, :4], pixels[24:, :4] = 90 + 75 * (1.3 * time % 1), 0
    return pixels


def flashes(*spans):
    """A picture for each time: bright inside the (start, end) spans, and otherwise dark."""
    return lambda time: alive(BRIGHT if any(a <= time < b for a, b in spans) else DARK, time)


@dataclass
class Track:
    seconds: float
    start: float = 0
    beep: tuple[float, float] = (0, 0)
    codec: str = "aac"
    rate: int = 44_100
    layout: str = "stereo"

    def samples(self):
        times = self.start + np.arange(round(self.seconds * self.rate)) / self.rate
        beeping = (self.beep[0] <= times) & (times < self.beep[1])
        return (0.5 * np.sin(2 * np.pi * 1000 * times) * beeping).astype(np.float32)

    def frames(self):
        samples, channels = self.samples(), av.AudioLayout(self.layout).nb_channels
        for first in range(0, len(samples), 1024):
            packed = np.repeat(samples[first : first + 1024], channels)[None]
            frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=self.layout)
            frame.sample_rate, frame.time_base = self.rate, Fraction(1, self.rate)
            frame.pts = round(self.start * self.rate) + first
            yield frame


def write_clip(
    path,
    seconds=4,
    picture=flashes(),  # noqa: B008
    *,
    fps=24,
    times=None,
    sound=None,
    codec="libx264",
    prepare=lambda stream: None,
    options=None,
):
    """`times` gives each frame's own time. `prepare` may change the video stream."""
    tick = 1 / Fraction(fps) if times is None else TICK
    times = [n / fps for n in range(round(seconds * fps))] if times is None else times

    def pictures():
        for time in times:
            frame = av.VideoFrame.from_ndarray(picture(time), format="rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            yield frame

    with av.open(f"file:{path}", "w", options=options) as container:
        video = container.add_stream(codec, rate=fps)
        video.codec_context.height, video.codec_context.width = picture(0).shape[:2]
        video.codec_context.time_base = tick
        if codec == "ffv1":
            video.codec_context.pix_fmt = "bgr0"
        prepare(video)
        audio = sound and container.add_stream(sound.codec, rate=sound.rate, layout=sound.layout)
        for frame in heapq.merge(pictures(), sound.frames() if sound else (), key=lambda f: f.time):
            container.mux((video if isinstance(frame, av.VideoFrame) else audio).encode(frame))
        for stream in container.streams:
            container.mux(stream.encode())
    return path


def noise(seed=0, size=(48, 64)):
    generator = np.random.default_rng(seed)
    return lambda time: generator.integers(0, 256, (*size, 3), np.uint8)


def cut_short(path, seconds=6):
    """An MP4 with its index in front, of which half was copied."""
    write_clip(path, seconds, noise(), options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path
