"""Video ids, annotations and protocols, joined into a Benchmark."""

from xdeval.benchmark.benchmark import Benchmark
from xdeval.benchmark.loading import load_benchmark

__all__ = ["Benchmark", "load_benchmark"]
