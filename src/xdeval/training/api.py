"""Train one or more seeds, and evaluate what they scored. PyTorch is imported only on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdeval.align import Options
from xdeval.errors import OutputError, require_extra
from xdeval.evaluation.compare import evaluate_system
from xdeval.evaluation.measuring import Resampling
from xdeval.evaluation.results import Evaluation
from xdeval.evaluation.systems import Seeds, System
from xdeval.executors import run_jobs
from xdeval.features.index import Sources
from xdeval.files import PathLike
from xdeval.records import Result
from xdeval.runs import SETTINGS, Run
from xdeval.training.estimate import HeldOutEstimate
from xdeval.training.request import Report, Request

if TYPE_CHECKING:
    from xdeval.methods.base import Method
    from xdeval.training.experiment import Experiment
    from xdeval.training.run import Job


@dataclass(frozen=True)
class Training(Result):
    folder: str
    runs: tuple[dict[str, Any], ...]
    """Each seed's result.json."""
    evaluations: dict[str, Evaluation]
    """By mode, as the mean over seeds. Empty without frame labels."""
    estimates: tuple[HeldOutEstimate, ...] = ()
    """For the user's own videos, each seed's figures on whole videos that were held out."""


def train(
    detector: "str | type[Method]",
    features: Sources,
    out: PathLike,
    *,
    report: Report | None = None,
    **options: Any,
) -> Training:
    """Train a built-in method, package.module:name or a Method's class into the folder `out`.

    The options are those of `xdeval train`, and any setting, such as dropout=0.5.
    `report` is called with a stage, the work done and its total.
    """
    request, folder = Request.of(features, options), Path(out)
    experiment = prepare_experiment(detector, request)
    jobs = seed_jobs(experiment, folder, nested=len(request.seeds) > 1)
    results = run_all(jobs, request, report)
    evaluations: dict[str, Evaluation] = {}
    for mode in experiment.modes if experiment.split.test else ():
        system = trained_system(folder.absolute().name, jobs, mode)
        evaluations[mode] = evaluate_system(system, Resampling(system.benchmark))
    estimates = [
        HeldOutEstimate.from_dict(each["estimate"]) for each in results if each["estimate"]
    ]
    return Training(str(folder), tuple(results), evaluations, tuple(estimates))


def prepare_experiment(detector: "str | type[Method]", request: Request) -> "Experiment":
    """Bad input is refused here, before anything is written."""
    require_extra("torch", extra="torch", purpose="Training")
    from xdeval.training.experiment import prepare

    if request.init:
        Run(Path(request.init)).recover()  # It may be the run that this command was replacing.
    return prepare(detector, request)


def seed_jobs(experiment: "Experiment", folder: Path, *, nested: bool) -> list["Job"]:
    from xdeval.training.run import Job

    if nested and (folder / SETTINGS).exists():
        raise OutputError(f"{folder}: holds a single run; choose another `out=` for several seeds")
    return [
        Job(experiment, seed, folder.absolute() / (f"seed-{seed}" * nested))
        for seed in experiment.request.seeds
    ]


def run_all(jobs: Sequence["Job"], request: Request, report: Report | None) -> list[dict[str, Any]]:
    """Every job's result. One failure does not stop the others, and is raised at the end."""
    from xdeval.training.run import train_seed

    def report_within(stage: str, done: int, total: int) -> None:
        if report:
            report(f"{stage}, run {len(outcomes) + 1} of {len(jobs)}", done, total)

    here = request.workers == 1 and request.cluster is None
    function = partial(train_seed, report=report_within if here else None)
    outcomes = {}
    for job, outcome in run_jobs(function, jobs, workers=request.workers, cluster=request.cluster):
        outcomes[job] = outcome
        if report and not here:
            report("Runs", len(outcomes), len(jobs))
    results = []
    for job in jobs:
        if isinstance(outcome := outcomes[job], Exception):
            raise outcome
        results.append({"seed": job.seed, **outcome})
    return results


def trained_system(name: str, jobs: Sequence["Job"], mode: str | None) -> System:
    experiment = jobs[0].experiment
    options = Options(
        benchmark=experiment.split.test, mode=mode, partial=experiment.request.partial
    )
    return System.load(Seeds(*(job.folder for job in jobs)), options, name)
