"""How many times faster than real time a video is streamed, decoding included.

    python benchmarks/video_stream.py --i3d DIR --vggish DIR

The folders are the checkouts that video_networks.py takes. The clip is synthetic (H.264 and AAC)
and the weights are random, which changes no network's time.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import av
import torch

from xdeval import keep_freed_memory
from xdeval.detectors.modules import method_detector
from xdeval.methods.base import Task
from xdeval.methods.hlnet import HLNet
from xdeval.video.detect.detector import VideoDetector
from xdeval.video.detect.watching import watch
from xdeval.video.extract.choices import choose_streams

SECONDS = 40
WEIGHTS = {"own-rgb": "rgb.pt", "own-audio": "audio.pt"}
# Picture size, crops and precision.
CASES = [
    ("1280x720", 1, "float32"),
    ("1280x720", 1, "bfloat16"),
    ("1280x720", 5, "float32"),
    ("1280x720", 5, "bfloat16"),
    ("1920x1080", 1, "float32"),
]


def write_clip(size, seconds=SECONDS):
    pictures = f"testsrc2=s={size}:r=30:d={seconds},noise=alls=4:allf=t[out0]"
    sound = f"anoisesrc=r=48000:seed=0:d={seconds},tremolo=f=0.37:d=1[out1]"  # So scores vary.
    with av.open(f"{pictures};{sound}", "r", "lavfi") as source, av.open(f"{size}.mp4", "w") as out:
        video = out.add_stream("libx264", 30, {"preset": "superfast", "b": "4M"})
        video.codec_context.width, video.codec_context.height = map(int, size.split("x"))
        audio = out.add_stream("aac", 48_000)
        for frame in source.decode():
            if isinstance(frame, av.VideoFrame):
                frame.pict_type = av.video.frame.PictureType.NONE
            out.mux((video if isinstance(frame, av.VideoFrame) else audio).encode(frame))
        out.mux(video.encode() + audio.encode())
    return Path(f"{size}.mp4")


def write_weights(i3d, vggish):
    sys.path.append(str(vggish))
    from torchvggish.vggish import _vgg
    from video_networks import randomised

    inception = runpy.run_path(f"{i3d}/pytorch_i3d.py")["InceptionI3d"]
    with torch.no_grad():
        torch.save(randomised(inception()).state_dict(), "rgb.pt")
        torch.save(randomised(_vgg()).state_dict(), "audio.pt")


def detector():
    """HL-Net over I3D and VGGish, with the weights in the working folder."""
    streams = {"own-rgb": 1024, "own-audio": 128}
    choices = choose_streams(
        "own-rgb=rgb,own-audio=audio", crops=5, precision="float32", weights=WEIGHTS
    )
    torch.manual_seed(0)
    plain = method_detector(HLNet(Task(streams)), "random")
    return replace(plain, specs={choice.name: choice.spec for choice in choices})


def in_python(size, crops, precision):
    keep_freed_memory()
    loaded = VideoDetector(
        detector(), mode="online", crops=crops, precision=precision, weights=WEIGHTS
    )
    notices = watch(f"{size}.mp4", loaded)
    times = [time.perf_counter() for notice in notices if notice["type"] == "score"]
    return (len(times) - 1) * 2 / 3 / (times[-1] - times[0])


def as_command(size, crops, precision):
    command = [sys.executable, "-m", "xdeval", "stream", f"{size}.mp4", f"--crops={crops}"]
    command += ["--detector=video_stream:detector", f"--precision={precision}"]
    command += [f"--weights={stream}={path}" for stream, path in WEIGHTS.items()]
    start, environment = time.perf_counter(), os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return SECONDS / (time.perf_counter() - start)


def main():
    from timing import precisions

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--i3d", type=os.path.abspath, required=True)
    parser.add_argument("--vggish", type=os.path.abspath, required=True)
    options = parser.parse_args()
    print("| Video | Crops | Precision | Running | Whole command |\n|---|---:|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_weights(options.i3d, options.vggish)
        for case in (each for each in CASES if each[2] in precisions()):
            if not Path(f"{case[0]}.mp4").exists():
                write_clip(case[0])
            speeds = f"{in_python(*case):.1f}x", f"{as_command(*case):.1f}x"
            print(f"| {' | '.join(map(str, case + speeds))} |", flush=True)


if __name__ == "__main__":
    main()
