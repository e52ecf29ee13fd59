"""Join scores with labels, by name, time and order, into a Timeline."""

from xdeval.align.options import Keywords, Options
from xdeval.align.steps import align
from xdeval.align.timeline import Timeline

__all__ = ["Keywords", "Options", "Timeline", "align"]
