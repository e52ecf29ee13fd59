"""From video files and live sources to features, scores and events."""

import lazy_loader

from xdeval.errors import require_extra

require_extra("av", extra="video", purpose="Reading video")
require_extra("torch", extra="video", purpose="Reading video")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
