"""The benchmark's time grid. Snippet i covers frames 16 i to 16 i + 15, at 24 frames a second."""

from xdeval.timebase import SNIPPET_FRAMES, XD_FPS

FPS = XD_FPS
SNIPPET_SECONDS = SNIPPET_FRAMES / FPS
SAMPLE_RATE = 16_000
# VGGish's 96 frames of 25 ms, one every 10 ms.
WINDOW_SAMPLES = 15_600


def seconds_at(snippet: int) -> float:
    """When a snippet starts, to the millisecond."""
    return round(snippet * SNIPPET_SECONDS, 3)
