"""Detectors: features in, a score for each snippet out. PyTorch is imported only on demand."""

from xdeval.detectors.interface import Detector, Mode, Precision, Scorer
from xdeval.detectors.loading import load_detector, torch_detector
from xdeval.methods import RELEASES

__all__ = ["RELEASES", "Detector", "Mode", "Precision", "Scorer", "load_detector", "torch_detector"]
