"""Train one or more seeds, and evaluate what they scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdeval.align import Options
from xdeval.benchmark.benchmark import Benchmark
from xdeval.errors import OutputError, require_extra
from xdeval.evaluation.compare import evaluate_system
from xdeval.evaluation.measuring import Resampling
from xdeval.evaluation.results import Evaluation
from xdeval.evaluation.systems import Seeds, System
from xdeval.executors import run_jobs
from xdeval.features.index import Sources
from xdeval.files import PathLike
from xdeval.records import Result
from xdeval.runs import SETTINGS
from xdeval.training.request import Request
from xdeval.training.settings import Settings

if TYPE_CHECKING:
    from xdeval.training.loop import Job


@dataclass(frozen=True)
class Training(Result):
    folder: str
    runs: tuple[dict[str, Any], ...]
    """Each seed's result.json."""
    evaluations: dict[str, Evaluation]
    """By mode, as the mean over seeds. Empty without test labels."""


def train(detector: str, features: Sources, out: PathLike, **options: Any) -> Training:
    """Train hlnet, svm, ocsvm, hasan, sultani or package.module:factory into the folder `out`.

    The options are those of `xdeval train`, and any setting of the recipe, such as dropout=0.5.
    `report` is called with a stage, the work done and its total.
    """
    request, folder = Request.of(features, options), Path(out)
    settings = request.settings(detector)
    test, modes = check(settings)
    jobs = seed_jobs(settings, folder, request, nested=len(request.seeds) > 1)
    results = run_all(jobs, request)
    evaluations = {}
    for mode in modes if test else ():
        system = trained_system(folder.absolute().name, jobs, test, mode)
        evaluations[mode] = evaluate_system(system, Resampling(system.benchmark))
    return Training(str(folder), tuple(results), evaluations)


def check(settings: Settings) -> tuple[Benchmark | None, tuple[str, ...]]:
    """Refuse bad input before anything is written. Gives the test set and the detector's modes."""
    require_extra("torch", extra="torch", purpose="Training")
    import torch

    from xdeval.training.preparation import prepare

    with torch.random.fork_rng(devices=[]):
        run = prepare(settings)
    return run.split.test, run.detector.modes


def seed_jobs(settings: Settings, folder: Path, request: Request, *, nested: bool) -> list["Job"]:
    from xdeval.training.loop import Job

    seeds, overwrite = request.seeds, request.overwrite
    if not nested:
        return [Job(replace(settings, seed=seeds[0]), folder.absolute(), overwrite)]
    if (folder / SETTINGS).exists():
        raise OutputError(f"{folder}: holds a single run; choose another `out=` for several seeds")
    return [
        Job(replace(settings, seed=seed), folder.absolute() / f"seed-{seed}", overwrite)
        for seed in seeds
    ]


def run_all(jobs: Sequence["Job"], request: Request) -> list[dict[str, Any]]:
    """Every job's result. One failure does not stop the others, and is raised at the end."""
    from xdeval.training.loop import train_run

    workers, cluster, report = request.workers, request.cluster, request.report

    def report_within(stage: str, done: int, total: int) -> None:
        if report:
            report(f"{stage}, run {len(outcomes) + 1} of {len(jobs)}", done, total)

    here = workers == 1 and cluster is None
    function = partial(train_run, report=report_within if here else None)
    outcomes = {}
    for job, outcome in run_jobs(function, jobs, workers=workers, cluster=cluster):
        outcomes[job.folder] = outcome
        if report and not here:
            report("Runs", len(outcomes), len(jobs))
    results = []
    for job in jobs:
        if isinstance(outcome := outcomes[job.folder], Exception):
            raise outcome
        results.append({"seed": job.settings.seed, **outcome})
    return results


def trained_system(name: str, jobs: Sequence["Job"], test: Benchmark | None, mode: str) -> System:
    options = Options(benchmark=test or "", mode=mode, partial=jobs[0].settings.data.partial)
    return System.load(Seeds(*(job.folder for job in jobs)), options, name)
