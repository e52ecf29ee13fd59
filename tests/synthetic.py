"""A made-up test set in the form of XD-Violence, with made-up detectors' scores."""

import hashlib
import json
from dataclasses import replace

import numpy as np
from oracle import TestSet
from scipy.signal import lfilter

from xdeval.benchmark.catalog import XD_CLASSES, XD_VIOLENCE


class SyntheticSet(TestSet):
    """500 violent and 300 normal videos. `dataset` is XD-Violence with these files pinned."""

    def __init__(self, folder):
        super().__init__(lambda path: next(folder.glob(f"*/*/*/{path}")))
        self.mirror = folder
        random = np.random.default_rng(0)
        plain, by_class, lengths, training = [], [], [], []
        for number in random.permutation(800).tolist():
            source = f"{('v=yt', 'Film.', 'film.of.')[number % 450 % 3]}{number % 450}"
            code = list(XD_CLASSES)[number % 6] if number % 8 < 5 else ""
            video = f"{source}__#{number}_label_" + (f"{code}-0-0" if code else "A")
            frames = int(np.clip(random.lognormal(7, 0.8), 200, 20_000))
            lengths.append({"video": video, "length": frames})
            training += [f"{source}__#0_label_A__vggish.npy"] * (number < 200)
            if code:
                ends = np.sort(random.choice(frames // 8, 2 * random.integers(1, 3), False)) * 8
                ends[-1] = frames if random.random() < 0.2 else ends[-1]
                plain.append(" ".join(map(str, [video, *ends])))
                by_class.append(video + "".join(f" {code} {a} {b}" for a, b in ends.reshape(-1, 2)))
        annotations, counts = XD_VIOLENCE.files
        self.dataset = replace(
            XD_VIOLENCE,
            files=(self._pin(annotations, plain), self._pin(counts, [json.dumps(lengths)])),
            training_list=self._pin(XD_VIOLENCE.training_list, training),
            class_spans=self._pin(XD_VIOLENCE.class_spans, by_class),
        )
        self.annotations = self.mirrored(annotations.path)
        self.off, self.on = self.detector(1, skill=3), self.detector(2, skill=2.2)
        self.off_ap = self.metrics(self.off)["ap"]
        self.off_file, self.on_file = folder / "off.npy", folder / "on.npy"
        for path, scores in ((self.off_file, self.off), (self.on_file, self.on)):
            np.save(path, np.concatenate(list(scores.values())))

    def detector(self, seed, skill):
        """Scores that drift within a video, around a level of its own, as real ones do."""
        random, scores = np.random.default_rng(seed), {}
        for video in self.ids:
            truth = self.labels(video).reshape(-1, 16).mean(axis=1)
            drift = lfilter([0.35], [1, -0.9], random.normal(size=len(truth) + 30))[30:]
            level = random.normal(-2 - 3 * video.endswith("_A"), 1.2)
            scores[video] = (1 / (1 + np.exp(-skill * truth - drift - level))).astype(np.float32)
        return scores

    def _pin(self, asset, lines):
        content = "\n".join(lines).encode()
        asset = replace(asset, commit="synthetic", sha256=hashlib.sha256(content).hexdigest())
        (self.mirror / asset.location).parent.mkdir(parents=True, exist_ok=True)
        (self.mirror / asset.location).write_bytes(content)
        return asset
