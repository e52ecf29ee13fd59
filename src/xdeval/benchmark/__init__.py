"""Video ids, label files and protocols, joined into a Benchmark."""

from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.labels import Labels
from xdeval.benchmark.loading import LabelChoice, load_benchmark

__all__ = ["Benchmark", "LabelChoice", "Labels", "load_benchmark"]
