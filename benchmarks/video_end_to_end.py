"""Extract with real weights, train from a manifest, then detect and stream, by the command line.

    python benchmarks/video_end_to_end.py CLIPS WORK

CLIPS is images/ of Roc-Ng/XD-Violence, whose clips n1 to n4 are normal and the rest violent.
The detector is trained and run on the same clips, so this checks the road and not accuracy.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

MODEL = "google/siglip2-base-patch16-224"


def xdeval(*arguments):
    command = [sys.executable, "-m", "xdeval", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(clips, work):
    features, run, manifest = work / "features", work / "run", work / "labels.csv"
    streams = f"--streams=siglip=hf:{MODEL}"
    print(xdeval("extract", clips, "--out", features, streams, "--crops=1"), end="")
    violent = {clip.stem: not clip.stem.startswith("n") for clip in clips.glob("*.mp4")}
    manifest.write_text("video,label\n" + "".join(f"{v},{int(b)}\n" for v, b in violent.items()))
    data = "--features", features
    options = "--manifest", manifest, "--modalities=siglip", "--out", run
    xdeval("train", "hlnet", *data, *options)
    for mode in "offline", "online":
        xdeval("run", run, *data, "--split=all", f"--mode={mode}", "--out", work / "scores.npz")
        scores = dict(np.load(work / "scores.npz"))
        first = 4 * (mode == "online")
        for label, kind in (True, "violent"), (False, "normal"):
            peaks = np.array([scores[v][first:].max() for v in violent if violent[v] == label])
            print(f"{mode}: {(peaks >= 0.5).sum()} of {len(peaks)} {kind} clips reach 0.5")
    for name in "n3", "explosion1":
        source = clips / f"{name}.mp4", "--detector", run
        (found,) = json.loads(xdeval("detect", *source, "--mode=online", "--json"))["videos"]
        notices = map(json.loads, xdeval("stream", *source, "--scores").splitlines())
        streamed = [notice["score"] for notice in notices if notice["type"] == "score"]
        gaps = [
            abs(np.subtract(found["scores"], other)).max() for other in (streamed, scores[name])
        ]
        print(
            f"{name}: {len(found['events'])} events; detect differs from stream by "
            f"{gaps[0]:.0e}, and from run by {gaps[1]:.0e}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
