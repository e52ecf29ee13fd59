"""One whole epoch of `xdeval train hlnet` at XD-Violence's full size, for time and memory (Linux).

    python benchmarks/training_data.py FEATURES
    python benchmarks/training_epoch.py FEATURES

Private memory leaves out the mapped store, which the system can take back at any time.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import XDEVAL, precisions, table
from training_data import training_lengths


def watch(command):
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak * 1024 / 1e9


def main():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        manifest, store = Path(scratch, "videos.csv"), Path(scratch, "store")
        labels = [f"{video},{int('_label_A' not in video)}" for video in training_lengths()]
        manifest.write_text("\n".join(["video,label", *labels]))
        for precision in reversed(precisions()):
            name = precision if rows else f"{precision}, packing first"
            run = Path(scratch, precision)
            command = [*XDEVAL, "train", "hlnet", "--features", sys.argv[1], "--manifest", manifest]
            command += ["--store", store, "--out", run, "--epochs", 1, "--precision", precision]
            seconds, gigabytes = watch([*command, "--recipe", "release", "--set", "folds=0"])
            epoch = json.loads((run / "result.json").read_text())["seconds"]
            rows.append((name, f"{epoch:.0f} s", f"{seconds:.0f} s", f"{gigabytes:.2f} GB"))
        size = sum(path.stat().st_size for path in store.iterdir()) / 1e9
    print(table(["Run", "The epoch", "Whole command", "Peak private memory"], rows))
    print(f"The store took {size:.1f} GB.")


if __name__ == "__main__":
    main()
