"""Frames as a player shows them: upright, with square pixels, and at the networks' sizes."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import Type
from av.video.reformatter import Interpolation, VideoReformatter

from xdeval.arrays import Array
from xdeval.errors import InputError

Picture = dict[int, Array]
"""A frame as (height, width, 3) RGB bytes, under each short side that was asked for."""

MAX_ASPECT = 16
CROPS = 5


@dataclass(frozen=True)
class Display:
    pixel_aspect: float = 1
    transposed: bool = False
    mirrored: bool = False
    upside_down: bool = False

    @classmethod
    def of(cls, frame: VideoFrame, pixel_aspect: float) -> "Display":
        """The frame's display matrix moves the pixel (x, y) to (a x + c y, b x + d y)."""
        matrix = frame.side_data.get(Type.DISPLAYMATRIX)
        if matrix is None:
            return cls(pixel_aspect)
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            return cls(pixel_aspect, True, c < 0, b < 0)
        return cls(pixel_aspect, False, a < 0, d < 0)


class Scaler:
    """Gives every frame the shape of the first, in one step from the decoder's pixel format."""

    def __init__(self, first: VideoFrame, display: Display) -> None:
        aspect = first.width * display.pixel_aspect / first.height
        if not 1 / MAX_ASPECT <= aspect <= MAX_ASPECT:
            raise InputError(
                f"one side of the picture is over {MAX_ASPECT} times the other; crop or pad it"
            )
        self._display, self._aspect = display, aspect
        self._reformatters: dict[int, VideoReformatter] = defaultdict(VideoReformatter)

    def __call__(self, frame: VideoFrame, side: int) -> Array:
        # FFmpeg takes twice as long over an odd width.
        long = max(side, 2 * round(side * max(self._aspect, 1 / self._aspect) / 2))
        width, height = (long, side) if self._aspect > 1 else (side, long)
        scaled = self._reformatters[side].reformat(
            frame, width, height, "rgb24", interpolation=Interpolation.BILINEAR
        )
        return self._upright(scaled.to_ndarray())

    def _upright(self, pixels: Array) -> Array:
        display = self._display
        pixels = pixels.swapaxes(0, 1) if display.transposed else pixels
        return pixels[:: -1 if display.upside_down else 1, :: -1 if display.mirrored else 1]


def crop(pixels: Array, size: int, number: int) -> Array:
    """The benchmark's crops: centre, top left, top right, bottom left, bottom right."""
    bottom, right = pixels.shape[0] - size, pixels.shape[1] - size
    places = (bottom // 2, right // 2), (0, 0), (0, right), (bottom, 0), (bottom, right)
    top, left = places[number]
    return pixels[top : top + size, left : left + size]
