"""Run the benchmarks, and write their tables into docs/performance.md.

    python benchmarks/update_docs.py WORK [SECTION...]

WORK holds the peers' checkouts, each under its repository's name: XDVioDet, VadCLIP, MACIL_SD,
cma_xdVioDet, HyperVD, pytorch-i3d, torchvggish and mmaction2. Synthetic features (25 GB) are
written there when a section first needs them. The gpu- sections run only if named, and
the others never use a GPU.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs/performance.md"
VIDEO_PEERS = "--i3d pytorch-i3d --vggish torchvggish"

SECTIONS = {
    "metrics": "metrics.py VadCLIP",
    "commands": "commands.py",
    "score-sizes": "sizes.py scores",
    "feature-sizes": "sizes.py features synthetic-test",
    "training-sizes": "sizes.py training synthetic-test",
    "video-sizes": "sizes.py video .",
    "layouts": "layouts.py",
    "intervals": "intervals.py",
    "detectors": "detectors.py synthetic-test --peers .",
    "detector-limits": "detectors_limits.py",
    "training-step": "training.py XDVioDet synthetic-sample",
    "training-epoch": "training_epoch.py synthetic-training",
    "video-networks": f"video_networks.py {VIDEO_PEERS} --c3d mmaction2",
    "video-stream": f"video_stream.py {VIDEO_PEERS}",
}
ON_A_GPU = {
    "gpu-detectors": SECTIONS["detectors"] + " --device cuda --workers 8 --rounds 1",
    "gpu-training-step": "training.py XDVioDet synthetic-quarter",
    **{f"gpu-{name}": SECTIONS[name] for name in ("video-networks", "video-stream")},
}
FEATURES = {
    "synthetic-test": "detectors_data.py synthetic-test",
    "synthetic-sample": "training_data.py synthetic-sample 256",
    "synthetic-quarter": "training_data.py synthetic-quarter 1024",
    "synthetic-training": "training_data.py synthetic-training",
}


def run(line, work, *, gpu=False):
    script, *arguments = line.split()
    environment = os.environ | ({} if gpu else {"CUDA_VISIBLE_DEVICES": ""})
    command = [sys.executable, HERE / script, *arguments]
    return subprocess.check_output(command, cwd=work, text=True, env=environment)


def main():
    sections = SECTIONS | ON_A_GPU
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= sections.keys():
        raise SystemExit(f"{__doc__}\nSections: {', '.join(sections)}")
    work = Path(sys.argv[1])
    for name in sys.argv[2:] or SECTIONS:
        for folder, line in FEATURES.items():
            if folder in sections[name] and not (work / folder).exists():
                run(line, work)
        tables = run(sections[name], work, gpu=name in ON_A_GPU).strip()
        before, _, after = re.split(rf"(?s)(<!-- {name} -->.*?<!-- end -->)", PAGE.read_text())
        PAGE.write_text(f"{before}<!-- {name} -->\n{tables}\n<!-- end -->{after}")
        print(tables)


if __name__ == "__main__":
    main()
