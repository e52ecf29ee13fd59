"""One reader for each layout, xdeval's own format, and the alignment of scores with labels."""

from xdeval.scores.score_set import ScoreSet, SystemInfo, save_scores

__all__ = ["ScoreSet", "SystemInfo", "save_scores"]
