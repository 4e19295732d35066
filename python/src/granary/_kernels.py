"""A kernel's arguments and results."""

from collections.abc import Iterator, Mapping
from typing import Any

from ._errors import InvalidArgument
from ._values import Array, convert, decode, dtype_of, outer


class Parameters:
    """Those of a kernel. A struct that holds slices has one for each field, with a name such as "mesh.Points"."""

    def __init__(self, kernel: str, description: Any) -> None:
        self._kernel = kernel
        self._all = {p.name: p for p in description.parameters}
        self._dtypes = {p.name: dtype_of(p.type) for p in description.parameters}
        self._matrices = {p.name.rpartition(".")[0] for p in description.parameters if p.in_matrix}

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Array]:
        args = dict(self._flatten(given, ""))
        if missing := [name for name in self._all if name not in args]:
            named = {"device", "timeout", "adjoints"}.intersection(missing)
            remedy = f"; give {' and '.join(named)} in the dict after the range" if named else ""
            raise InvalidArgument(f"{self._kernel} needs an argument for {', '.join(missing)}{remedy}")
        return args

    def weights(self, given: Mapping[str, Any], args: dict[str, Array]) -> dict[str, Array]:
        weights = {}
        for name, values in self._flatten(given, ""):
            if values.shape not in (args[name].shape, (args[name].size,)):
                raise InvalidArgument(f"the adjoint of {name} has the shape {values.shape}, not {args[name].shape}")
            if self._all[name].slice or not self._all[name].in_matrix:
                weights[name] = values
        return weights

    def _flatten(self, given: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Array]]:
        for key, value in given.items():
            name = f"{prefix}{key}"
            if name in self._all:
                yield name, self._convert(name, value, name)
            elif name in self._matrices:
                values = self._convert(name + ".Values", value, name)
                if len(outer(values, self._dtypes[name + ".Values"])) != 2:
                    raise InvalidArgument(f"{name} is a matrix, and cannot have the shape {values.shape}")
                yield name + ".Values", values
                yield from self._flatten({"Rows": values.shape[0], "Columns": values.shape[1]}, name + ".")
            elif not any(known.startswith(name + ".") for known in self._all):
                raise InvalidArgument(f"{self._kernel} has no parameter {name}; it has {', '.join(self._all)}")
            elif isinstance(value, Mapping):
                yield from self._flatten(value, name + ".")
            else:
                raise InvalidArgument(f"{name} is a struct that holds slices; give a dict with its fields")

    def _convert(self, name: str, value: Any, where: str) -> Array:
        values = convert(value, self._dtypes[name], where)
        if (outer(values, self._dtypes[name]) != ()) != self._all[name].slice:
            want = "is a slice; give an array" if self._all[name].slice else f"is one value, not {values.shape}"
            raise InvalidArgument(f"{where} {want}")
        return values

    def results(self, binary: Mapping[str, bytes], args: dict[str, Array]) -> dict[str, Any]:
        """Returns each in the shape and at the place of its argument."""
        results: dict[str, Any] = {}
        for name in filter(binary.__contains__, self._all):
            *path, last = (name.rpartition(".")[0] if self._all[name].in_matrix else name).split(".")
            within = results
            for key in path:
                within = within.setdefault(key, {})
            values = decode(binary[name], self._dtypes[name].base).reshape(args[name].shape)
            within[last] = values[()] if values.ndim == 0 else values
        return results


def encode(arrays: dict[str, Array]) -> dict[str, bytes]:
    return {name: values.tobytes() for name, values in arrays.items()}
