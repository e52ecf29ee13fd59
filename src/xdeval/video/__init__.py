"""From video files and live sources to features, scores and events."""

# ruff: noqa: E402
from xdeval.errors import require_extra

require_extra("av", extra="video", purpose="Reading video")
require_extra("torch", extra="video", purpose="Reading video")

from xdeval.metrics.alarms import AlarmRule, Event
from xdeval.video.agreement import compare_features
from xdeval.video.calibrate import calibrate_threshold
from xdeval.video.detect import Detection, VideoDetector
from xdeval.video.exports import save_findings
from xdeval.video.extract import extract_features
from xdeval.video.findings import detect_all
from xdeval.video.monitor import Monitor
from xdeval.video.sources import Connection
from xdeval.video.watching import watch

__all__ = [
    "AlarmRule",
    "Connection",
    "Detection",
    "Event",
    "Monitor",
    "VideoDetector",
    "calibrate_threshold",
    "compare_features",
    "detect_all",
    "extract_features",
    "save_findings",
    "watch",
]
