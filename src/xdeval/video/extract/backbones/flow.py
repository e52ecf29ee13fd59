"""TV-L1 optical flow, with OpenCV's default settings."""

import cv2
import numpy as np

from xdeval.arrays import Array
from xdeval.errors import MissingExtraError

if not hasattr(cv2, "optflow"):
    raise MissingExtraError(
        "Optical flow needs OpenCV's contrib build. Uninstall opencv-python, and in your xdeval "
        'checkout, run: pip install ".[flow]"'
    )


def optical_flow(before: Array, after: Array) -> Array:
    """(height, width, 2): how many pixels each point of an RGB picture moves right and down."""
    flow = np.zeros((*before.shape[:2], 2), np.float32)
    if np.array_equal(before, after):  # Sources below 24 frames a second repeat many frames.
        return flow
    first, second = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (before, after))
    return np.asarray(cv2.optflow.DualTVL1OpticalFlow.create().calc(first, second, flow))
