"""Run the benchmarks, and write their tables into docs/performance.md.

    python benchmarks/update_docs.py WORK [SECTION...]

WORK holds the peers' checkouts, each under its repository's name: XDVioDet, VadCLIP, MACIL_SD,
cma_xdVioDet, HyperVD, pytorch-i3d, torchvggish and mmaction2. Synthetic features (25 GB) are
written there when a section first needs them.
"""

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
FEATURES = {
    "synthetic-test": "detectors_data.py synthetic-test",
    "synthetic-sample": "training_data.py synthetic-sample 256",
    "synthetic-training": "training_data.py synthetic-training",
}


def run(line, work):
    script, *arguments = line.split()
    return subprocess.check_output([sys.executable, HERE / script, *arguments], cwd=work, text=True)


def main():
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= SECTIONS.keys():
        raise SystemExit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    work = Path(sys.argv[1])
    for name in sys.argv[2:] or SECTIONS:
        for folder, line in FEATURES.items():
            if folder in SECTIONS[name] and not (work / folder).exists():
                run(line, work)
        tables = run(SECTIONS[name], work).strip()
        before, _, after = re.split(rf"(?s)(<!-- {name} -->.*?<!-- end -->)", PAGE.read_text())
        PAGE.write_text(f"{before}<!-- {name} -->\n{tables}\n<!-- end -->{after}")
        print(tables)


if __name__ == "__main__":
    main()
