"""Users' arrays, alone or in tuples, lists and dicts. PyTorch is never imported here."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from . import _core

Array = Any
Path = tuple[object, ...]


def is_torch(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_array(x: object) -> bool:
    if hasattr(x, "__dlpack__") or isinstance(x, np.generic):
        return True
    return hasattr(type(x), "__buffer__") and not isinstance(x, bytes)


@cache
def dtype_name(dtype: object) -> str:
    """opdiff's name for a dtype of PyTorch's or NumPy's."""
    return _core.dtype_named(dtype.name if isinstance(dtype, np.dtype) else str(dtype))


def copy_of(x: Array) -> _core.Tensor:
    """A dense copy on the host."""
    if is_torch(x):
        if x.layout != sys.modules["torch"].strided:
            raise _core.Error(f"opdiff takes strided tensors, and this is {x.layout}")
        return _core.copy_of(x.detach().resolve_neg().cpu())
    if isinstance(x, np.ndarray | np.generic):
        # DLPack has no other byte order, and NumPy does not export the dtypes of ml_dtypes.
        native = np.require(x, x.dtype.newbyteorder("="), ["ALIGNED", "WRITEABLE"])
        return _core.copy_of(native.view(f"u{native.itemsize}"), dtype_name(x.dtype))
    if hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] != 1:
        return _core.copy_of(x.__dlpack__(dl_device=(1, 0), copy=True))
    return _core.copy_of(x)


def axis_order(x: Array) -> list[int]:
    """From the outermost on, as they lie in memory."""
    strides = x.stride() if is_torch(x) else np.asarray(x).strides
    moving = [axis for axis, size in enumerate(np.shape(x)) if size > 1 and strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [next(by_stride) if axis in moving else axis for axis in range(len(strides))]


def leaves(tree: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, Mapping):
        for key, item in tree.items():
            yield from leaves(item, (*path, key))
    elif isinstance(tree, tuple | list):
        for index, item in enumerate(tree):
            yield from leaves(item, (*path, index))
    elif tree is not None:
        yield path, tree


def arrays_in(tree: object) -> dict[Path, Array]:
    return {path: x for path, x in leaves(tree) if is_array(x)}


def mapped(change: Callable[[Any], object], tree: Any) -> Any:
    """The same tree, with `change` applied to all that is no tuple, list or dict."""
    if type(tree) in (list, tuple):
        return type(tree)([mapped(change, item) for item in tree])
    if isinstance(tree, Mapping):
        return {key: mapped(change, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [mapped(change, item) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return change(tree)


def with_arrays(tree: Any, arrays: list[Array]) -> Any:
    """The same tree, with these in the places of its own arrays."""
    rest = iter(arrays)
    return mapped(lambda x: next(rest) if is_array(x) else x, tree)


def path_text(stem: str, path: Path) -> str:
    return stem + "".join(f"[{key!r}]" for key in path)


def type_text(x: _core.Tensor | _core.Value) -> str:
    return f"{x.dtype}[{'x'.join(map(str, x.shape))}]"
