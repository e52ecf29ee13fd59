"""`xdeval detect` beside a plain script, as whole processes, and `prompts` on two live cameras.

    python benchmarks/video_speed.py VIDEO [siglip2] [prompts] [cameras] [--rounds N]

VIDEO is 60 s of 720p H.264 at 30 frames a second. For the cameras, it is sent twice in real time
from 127.0.0.1, with no encoding.
"""

import argparse
import io
import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime
from pathlib import Path

from xdeval import Detector
from xdeval.features.streams import NAMED_STREAMS

HERE = Path(__file__).resolve().parent
# The streams that the plain script computes, and the detector that takes the same.
RACES = {
    "siglip2": (["siglip2"], "video_speed:siglip2_alone"),
    "prompts": (["siglip2", "xclip"], "prompts"),
}


def siglip2_alone():
    """A stand-in for a detector that was trained on that stream."""
    specs = {"siglip2": NAMED_STREAMS["siglip2"]}
    return Detector(streams={"siglip2": 768}, specs=specs, online=lambda rows: rows[..., 0])


def race_row(name, video, rounds):
    from timing import XDEVAL, cost, precisions, race_processes

    from xdeval.hub import find_snapshot

    streams, detector = RACES[name]
    folders = [
        find_snapshot(NAMED_STREAMS[s].model, NAMED_STREAMS[s].revision).folder for s in streams
    ]
    with tempfile.TemporaryDirectory() as work:
        commands = {
            "plain": [sys.executable, HERE / "video_plain.py", video, f"{work}/a", *folders]
        }
        for precision in precisions():
            options = f"--detector={detector}", f"--precision={precision}"
            commands[precision] = [*XDEVAL, "detect", video, *options]
        plain, *ours = race_processes(commands, rounds, warm=False).values()
    return [name, cost(*plain), *(f"{cost(*each)}, {plain[0] / each[0]:.1f}x" for each in ours)]


def serve(video, began):
    import av

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            start, sent = time.monotonic(), io.BytesIO()
            began.append(time.time())
            options = {"flush_packets": "1"}
            with av.open(video) as source, av.open(sent, "w", "mpegts", options) as out:
                stream = out.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda each: each.size, source.demux(video=0)):
                    time.sleep(max(0, start + packet.dts * packet.time_base - time.monotonic()))
                    packet.stream = stream
                    out.mux(packet)
                    self.wfile.write(sent.getvalue())
                    sent.seek(0)
                    sent.truncate()

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}"


def camera_row(video, precision):
    from timing import XDEVAL

    began, options = [], ["--detector=prompts", f"--precision={precision}", "--scores"]
    address = serve(video, began)
    command = [*XDEVAL, "stream", f"a={address}", f"b={address}", *options, "--reconnects=0"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    notices = []
    for line in process.stdout:
        notices.append(json.loads(line))
        if len(notices) == 100:
            status = Path(f"/proc/{process.pid}/status").read_text()
    usage = os.wait4(process.pid, 0)[2]
    for notice in notices:
        notice["at"] = datetime.fromisoformat(notice["reported_at"]).timestamp()
    scores = [n for n in notices if n["type"] == "score"]
    lags = [n["at"] - min(began) - n["seconds"] - 2 / 3 for n in scores]
    dropped = sum(n["snippets"] for n in notices if n["type"] == "dropped")
    busy = (usage.ru_utime + usage.ru_stime) / (scores[-1]["at"] - min(began))
    memory = f"{int(status.partition('VmRSS:')[2].split()[0]) / 1024:,.0f} MiB"
    return [precision, len(scores), dropped, f"{max(lags[-20:]):.1f} s", f"{busy:.1f}", memory]


def main():
    from timing import precisions, table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("parts", nargs="*", default=[*RACES, "cameras"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")]))
    if rows := [race_row(n, options.video, options.rounds) for n in RACES if n in options.parts]:
        print(table(["Models", "Plain script", *(f"xdeval, {p}" for p in precisions())], rows))
    if "cameras" in options.parts:
        header = ["Two cameras", "Snippets scored", "Dropped", "Lag at the end", "Cores", "Memory"]
        print(table(header, [camera_row(options.video, precision) for precision in precisions()]))


if __name__ == "__main__":
    main()
