"""Score a detector during and after training."""

import numpy as np
import torch

from xdeval.align import Options, align
from xdeval.arrays import Array, Flags
from xdeval.detectors import Mode
from xdeval.harness.run import run_detector
from xdeval.harness.scoring import score_videos
from xdeval.metrics.curves import curve
from xdeval.scores import ScoreSet
from xdeval.training.losses import top_k_mean
from xdeval.training.preparation import Prepared


def validation_ap(run: Prepared, held_out: Flags) -> float:
    """Step AP over whole videos, since training videos have no frame labels."""

    def video_score(snippets: Array) -> float:
        scores = torch.from_numpy(snippets)[None]
        return float(top_k_mean(scores, torch.ones_like(scores, dtype=torch.bool)))

    videos = [run.split.videos[at] for at in np.flatnonzero(held_out)]
    found = score_videos(videos, run.detector.scorer(device=run.settings.device))
    scores = np.array([video_score(found[video.id]) for video in videos])
    return curve(scores, run.split.violent[held_out]).step_ap


def score_test_set(run: Prepared, mode: Mode) -> ScoreSet:
    data = run.settings.data
    return run_detector(
        run.detector,
        run.index,
        benchmark=run.split.test,
        mode=mode,
        stride=data.stride,
        partial=data.partial,
        device=run.settings.device,
    )


def headline_on_test(run: Prepared) -> float:
    test = run.split.test or ""
    options = Options(benchmark=test, partial=run.settings.data.partial)
    aligned = align(score_test_set(run, run.detector.modes[0]), options)
    return float(getattr(aligned.curve(), aligned.benchmark.protocol.headline))
