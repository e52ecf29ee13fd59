"""Options that several commands share, so that one idea has one name everywhere."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from xdeval.benchmark.benchmark import Benchmark
    from xdeval.evaluation.resampling import Resampling
    from xdeval.scores.options import Keywords


def option(text: str, metavar: str | None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar)


Json = Annotated[bool, option("Print one JSON object and nothing else.", None, "--json")]
BenchmarkName = Annotated[str, option("xd-violence or ucf-crime.", "NAME", "--benchmark")]
ProtocolName = Annotated[str, option("official, vadclip or lavad.", "NAME", "--protocol")]
AnnotationsFile = Annotated[
    Path | None, option("Your own labels, used with no download.", "FILE", "--annotations")
]
Fps = Annotated[float | None, option("Your own videos' frame rate.", "RATE", "--fps")]
Partial = Annotated[bool, option("Use the videos that are there.", None, "--partial")]
Published = Annotated[bool, option("Add others' reported figures.", None, "--published")]
ScoresPath = Annotated[Path, typer.Argument(metavar="SCORES", help="A score file or folder.")]
SystemArguments = Annotated[
    list[str],
    typer.Argument(
        metavar="SYSTEMS...",
        help="Each is SCORES, NAME=SCORES, or for several seeds NAME=A,B,C or 'NAME=runs/*.npz'.",
    ),
]


@dataclass(frozen=True)
class Reading:
    benchmark: BenchmarkName = "xd-violence"
    protocol: ProtocolName = "official"
    annotations: AnnotationsFile = None
    smooth: Annotated[float, option("Smooth each video's scores with a Gaussian.", "SIGMA")] = 0
    stride: Annotated[int | None, option("Frames to a score, if not 16 or 1.", "N")] = None
    fps: Fps = None
    column: Annotated[str | None, option("The column that holds the scores.", "NAME")] = None
    list_file: Annotated[
        Path | None, option("The list that gives a flat vector's order.", "FILE", "--list")
    ] = None
    order: Annotated[
        str | None, option("A flat vector's order, such as name or normal-first.", "NAME")
    ] = None
    no_order_check: Annotated[
        bool, option("Trust a flat vector's order.", None, "--no-order-check")
    ] = False
    partial: Partial = False

    @property
    def keywords(self) -> "Keywords":
        keywords: Any = vars(self) | {"check_order": not self.no_order_check}
        del keywords["no_order_check"]
        return keywords  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Describing:
    modality: Annotated[
        list[str] | None, option("The input, such as rgb+audio.", "[NAME=]TEXT")
    ] = None
    mode: Annotated[list[str] | None, option("offline or online.", "[NAME=]MODE")] = None


@dataclass(frozen=True)
class Intervals:
    resamples: Annotated[int, option("Bootstrap resamples; 0 for no intervals.", "N")] = 1000
    resample_by: Annotated[str, option("Resample each source or each video.", "UNIT")] = "source"
    seed: Annotated[int, option("Seed of the resamples.", "N")] = 0

    def over(self, benchmark: "Benchmark") -> "Resampling":
        from xdeval.evaluation.resampling import Resampling

        return Resampling(benchmark, self.resamples, self.resample_by, self.seed)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option of its own."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def regrouped(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field: arguments.pop(field) for field in fields[name]})
        command(**arguments)

    flat = [p for p in parameters if p.name not in groups]
    flat += [field for group in fields.values() for field in group.values()]
    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    regrouped.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return regrouped
