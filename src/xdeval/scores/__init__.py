"""Scores as files hold them: one type, a reader for each family of files, and our own format."""

from xdeval.scores.score_set import ScoreSet, SystemInfo, save_scores

__all__ = ["ScoreSet", "SystemInfo", "save_scores"]
