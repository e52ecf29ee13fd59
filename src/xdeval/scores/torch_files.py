"""Read tensors that torch.save wrote, without PyTorch and without running anything in the file.

Such a file is a zip of raw storages, and a pickle that says how to view them. Every name in
that pickle is looked up in a fixed table of inert stand-ins; nothing is ever imported.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from xdeval.arrays import Array, require_within_limit
from xdeval.errors import InputError
from xdeval.files import open_binary
from xdeval.scores.documents import from_document
from xdeval.scores.numpy_files import open_archive
from xdeval.scores.saved import SavedScores

_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_RESAVE = (
    "which xdeval never runs. If you trust it, re-save it: "
    "torch.save(torch.as_tensor(torch.load(FILE, weights_only=False)), 'scores.pt')"
)
_MAX_PICKLE_BYTES = 2**27


def read_pt(path: Path) -> SavedScores:
    with open_binary(path) as file:
        if file.read(1) == b"\x80":
            raise InputError(f"is a plain pickle, {_RESAVE}")
    with open_archive(path, "a PyTorch") as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        try:
            if members["data.pkl"].file_size > _MAX_PICKLE_BYTES:
                raise InputError("holds too many Python objects; save tensors instead of lists")
            content = _TensorReader(archive, members).load()
        except InputError:
            raise
        except Exception:  # A damaged pickle can raise nearly anything.
            raise InputError("is damaged, or not from torch.save; save it again") from None
    return from_document(content)


class _TensorReader(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> None:
        super().__init__(archive.open(members["data.pkl"]))
        self._archive, self._members = archive, members
        self._storages: dict[str, Array] = {}
        self._stored = self._viewed = 0
        require_within_limit(sum(member.file_size for member in members.values()) / 8)

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return name
        if (module, name) == ("collections", "OrderedDict"):
            return _Dictionary
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return self._view
        raise InputError(f"holds a pickled {module[:40]}.{name[:40]}, {_RESAVE}")

    def persistent_load(self, reference: Any) -> Array:
        _, storage_type, key, _device, _count = reference
        if key not in self._storages:
            member, dtype = self._members[f"data/{key}"], np.dtype(_STORAGES[storage_type])
            self._stored += member.file_size // dtype.itemsize
            require_within_limit(self._stored)
            values = np.frombuffer(self._archive.read(member), dtype)
            if storage_type == "BFloat16Storage":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            self._storages[key] = values
        return self._storages[key]

    def _view(self, storage: Array, offset: int, shape: Any, strides: Any, *_: Any) -> Array:
        size = storage.itemsize
        # This constructor refuses a view that reaches outside the storage.
        view: Array = np.ndarray(
            shape, storage.dtype, storage, offset * size, [step * size for step in strides]
        )
        self._viewed += view.size
        require_within_limit(self._viewed)
        return view


class _Dictionary(dict[Any, Any]):
    """Stands in for OrderedDict."""
