"""The accumulator as a TorchMetrics metric, which gathers the videos of all processes."""

from typing import Any

import numpy as np

from xdeval.errors import require_extra
from xdeval.evaluation.accumulator import Accumulator

require_extra("torchmetrics", extra="torchmetrics", purpose="TorchMetric")

import torch  # noqa: E402
import torchmetrics  # noqa: E402

_HEADER_WORDS = 3


class TorchMetric(torchmetrics.Metric):
    """Takes the arguments of `Accumulator`, and in `metric_options` those of any Metric."""

    is_differentiable = False
    full_state_update = False
    records: list[torch.Tensor]

    def __init__(
        self, *arguments: Any, metric_options: dict[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(**(metric_options or {}))
        self._accumulator = Accumulator(*arguments, **options)
        # Each record is a slot, a length, a width and the scores' bits. They are integers, so
        # that casting the model to half precision leaves them alone.
        self.add_state("records", [], dist_reduce_fx="cat")
        self.reset()

    def update(self, video_id: Any, scores: Any) -> None:
        for slot, values in self._accumulator.checked(video_id, scores):
            header = np.array([slot, values.nbytes // 4, values.itemsize], np.int32)
            record = np.concatenate([header, values.view(np.int32)])
            self.records.append(torch.from_numpy(record).to(self.device))

    def compute(self) -> dict[str, torch.Tensor]:
        # Once the processes have been gathered, the state is one tensor.
        gathered = torch.cat(self.records) if isinstance(self.records, list) else self.records
        words = gathered.cpu().numpy()
        accumulator, singles, at = self._accumulator, words.view(np.float32), 0
        accumulator.reset()
        numbers = words.data  # A memoryview gives single numbers faster than an array does.
        while at < len(numbers):
            slot, length, width = numbers[at], numbers[at + 1], numbers[at + 2]
            at += _HEADER_WORDS + length
            values = singles[at - length : at]
            accumulator.add(slot, values if width == 4 else values.view(np.float64))
        figures = accumulator.compute()
        return {name: torch.tensor(value, dtype=torch.float64) for name, value in figures.items()}

    def reset(self) -> None:
        super().reset()
        # A process that gets no video must still send a tensor of the others' type.
        self.records.append(torch.empty(0, dtype=torch.int32, device=self.device))
