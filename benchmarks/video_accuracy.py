"""How well `prompts` and `causal-mil` do on public clips, and on long videos spliced from them.

    python benchmarks/video_accuracy.py WORK --surveillance DIR --hockey DIR --samples DIR

The folders are a checkout of seymanurakti/fight-detection-surv-dataset, the Hockey Fights clips
(fi*.avi and no*.avi), and images/ of Roc-Ng/XD-Violence. Any may be left out. Features are kept in
WORK, and take about a quarter of an hour on two cores.
"""

import argparse
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from timing import table

import xdeval
from xdeval import keep_freed_memory
from xdeval.video import VideoDetector, detect_all

RESAMPLES = 2000
# A spliced video has events of this many violent clips, between stretches of this many normal ones.
EVENT_CLIPS, NORMAL_CLIPS, SPLICED_VIDEOS = 3, 25, 10
SNIPPET_SECONDS = 2 / 3


@dataclass
class ClipSet:
    title: str
    features: Path
    detections: dict
    violent: dict
    source: dict
    """Clips of one source are resampled, and held out, together."""


def surveillance_sources(folder):
    """From videos.txt, which lists each address's clips, and two ranges from other data sets."""
    sources = {}
    for line in (folder / "videos.txt").read_text().splitlines():
        if line.startswith("http"):
            address = line.strip()
        elif match := re.match(r"nofi(\d+) - nofi(\d+) : (.*)", line):
            sources |= {f"nofi{n:03}": match[3] for n in range(int(match[1]), int(match[2]) + 1)}
        elif match := re.match(r"(\w*fi\d+):", line):
            sources[match[1]] = address
    return sources


def hockey_source(clip):
    """The set names no sources. Neighbouring clips often show one fight, so tens go together."""
    kind, number = re.match(r"(fi|no)(\d+)", clip).groups()
    return f"{kind}{(int(number) - 1) // 10:02}"


def load(name, folder, work):
    found = detect_all(VideoDetector("prompts"), folder, features=work / name)
    if found.errors:
        raise SystemExit("\n".join(found.errors))
    clips = {each.id: each for each in found.videos}
    known = surveillance_sources(folder) if name == "surveillance" else {}
    source = {c: hockey_source(c) if name == "hockey" else known.get(c, c) for c in clips}
    violent = {clip: not clip.startswith("n") for clip in clips}
    return ClipSet(name.capitalize(), work / name, clips, violent, source)


def with_interval(measure, clips):
    """In percent, with a 95% interval from resampling whole sources."""
    sources = np.unique(list(clips.source.values()), return_inverse=True)[1]
    violent, generator = np.array(list(clips.violent.values())), np.random.default_rng(0)
    count = sources.max() + 1
    weights = generator.multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, sources]
    draws = [measure(w) for w in weights if w[violent].any() and w[~violent].any()]
    low, high = 100 * np.percentile(draws, [2.5, 97.5])
    return f"{100 * measure(np.ones(len(sources))):.1f} ({low:.1f} to {high:.1f})"


def prompts_row(clips):
    """A clip's score is its peak, and it counts as flagged if `detect` finds any event in it."""
    violent = np.array(list(clips.violent.values()))
    peaks = [each.scores[each.can_alarm].max(initial=0) for each in clips.detections.values()]
    flagged = np.array([bool(each.events) for each in clips.detections.values()])
    auc = with_interval(lambda w: roc_auc_score(violent, peaks, sample_weight=w), clips)
    # The ROC AUC of a yes or no is its balanced accuracy.
    accuracy = with_interval(lambda w: roc_auc_score(violent, flagged, sample_weight=w), clips)
    caught = [
        (clip, max(each.events, key=lambda event: event.peak_score).kind)
        for clip, each in clips.detections.items()
        if each.events and clips.violent[clip]
    ]
    named = sum(kind.startswith(re.match(r"[a-z]+", clip)[0]) for clip, kind in caught)
    counts = (f"{flagged[kind].sum()} of {kind.sum()}" for kind in (violent, ~violent))
    return [clips.title, auc, accuracy, *counts, f"{named} of {len(caught)}"]


def halves(clips):
    """Two halves with no source in common."""
    sources = sorted(set(clips.source.values()))
    first = set(np.random.default_rng(0).permutation(sources)[::2])
    return [[c for c in clips.source if (clips.source[c] in first) == side] for side in (1, 0)]


def splice(clips, pool, name, out):
    """Every stream sees one snippet alone, so joining rows is joining videos between snippets."""
    generator, labels = np.random.default_rng(0), []
    violent, normal = ([c for c in pool if clips.violent[c] == kind] for kind in (True, False))
    for number in range(SPLICED_VIDEOS // 2):
        video, parts = f"{name}-{number}", []
        for part in np.array_split(generator.permutation(normal), len(normal) // NORMAL_CLIPS):
            if parts:
                start = sum(len(clips.detections[c].scores) for c in parts)
                parts += list(generator.choice(violent, EVENT_CLIPS, replace=False))
                end = sum(len(clips.detections[c].scores) for c in parts)
                labels.append(f"{video},{16 * start},{16 * end}")
            parts += list(part)
        for stream in clips.features.iterdir():
            rows = np.concatenate([np.load(stream / f"{clip}__0.npy") for clip in parts])
            (out / stream.name).mkdir(parents=True, exist_ok=True)
            np.save(out / stream.name / f"{video}__0.npy", rows)
    return labels


def spliced_rows(clips, work):
    """causal-mil is trained on one half, and meets videos that are spliced from the other."""
    scores, labels, sides = {"prompts": {}, "causal-mil": {}}, [], halves(clips)
    for name, held_out, others in zip("ab", sides, sides[::-1], strict=True):
        labels += splice(clips, held_out, name, work / name)
        rows = [f"{c},{int(clips.violent[c])},{clips.source[c]}" for c in others]
        (work / "half.csv").write_text("\n".join(["video,label,group", *rows]))
        xdeval.train("causal-mil", clips.features, work / f"run-{name}", manifest=work / "half.csv")
        for title, source in ("prompts", "prompts"), ("causal-mil", work / f"run-{name}"):
            detector = xdeval.load_detector(source)
            for video, each in xdeval.run_detector(
                detector, work / name, benchmark=None
            ).values.items():
                overall = each.reshape(len(each), -1)[:, 0]
                scores[title][video] = overall, overall >= detector.threshold
    (work / "labels.csv").write_text("\n".join(["video,start_frame,end_frame", *labels]))
    options = {"annotations": work / "labels.csv", "fps": 24, "stride": 16}
    for title, videos in scores.items():
        result = xdeval.evaluate({v: each[0] for v, each in videos.items()}, **options, resamples=0)
        events = xdeval.evaluate_events({v: 1.0 * each[1] for v, each in videos.items()}, **options)
        yield [
            f"{clips.title}, spliced",
            title,
            f"{result.ap:.1f} ({100 * result.positive_frames / result.frames:.1f})",
            f"{events.detected} of {events.events}",
            f"{events.median_delay_seconds + SNIPPET_SECONDS:.1f} s",
            f"{events.false_alarms_per_hour:.0f}",
            f"{events.normal_time_flagged:.1f}%",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    names = "surveillance", "hockey", "samples"
    for name in names:
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--only", choices=["prompts", "spliced"])
    options = parser.parse_args()
    keep_freed_memory()
    sets = [load(n, getattr(options, n), options.work) for n in names if getattr(options, n)]
    if options.only in (None, "prompts"):
        header = ["Clips", "ROC AUC", "Balanced accuracy", "Violent clips flagged"]
        header += ["Normal clips flagged", "Right kind"]
        print(table(header, list(map(prompts_row, sets))))
    if options.only in (None, "spliced"):
        rows = []
        for clips in (each for each in sets if each.title != "Samples"):
            with tempfile.TemporaryDirectory() as folder:
                rows += spliced_rows(clips, Path(folder))
        header = ["Videos", "Detector", "Frame AP (chance)", "Events caught", "Median delay"]
        print(table([*header, "False alarms an hour", "Normal time flagged"], rows))


if __name__ == "__main__":
    main()
