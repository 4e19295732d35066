"""Go's values as numpy's, and users' values as Go's, with nothing lost."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument

Array = NDArray[Any]
DType = np.dtype[Any]


def dtype_of(described: Any) -> DType:
    """Returns the dtype of a ValueType."""
    if described.scalar:
        scalar: DType = np.dtype(described.scalar)
        return scalar if np.little_endian else scalar.newbyteorder()
    if described.HasField("element"):
        element = dtype_of(described.element)
        return np.dtype((element.base, (described.length, *element.shape)))
    return np.dtype(
        {
            "names": [f.name for f in described.fields],
            "formats": [dtype_of(f.type) for f in described.fields],
            "offsets": [f.offset for f in described.fields],
            "itemsize": described.size,
        }
    )


def decode(data: bytes, dtype: DType, count: int | None = None) -> Array:
    """Returns a new array of the values in some bytes."""
    if dtype.itemsize == 0:
        return np.zeros(count or 0, dtype)
    return np.frombuffer(bytearray(data), dtype)


def outer(values: Array, dtype: DType) -> tuple[int, ...]:
    """Returns the shape of some converted values, less that of each one."""
    return values.shape[: values.ndim - dtype.ndim]


def convert(value: Any, dtype: DType, where: str) -> Array:
    """Returns one value, or any shape of them, as an array of a dtype. `where` names it in errors."""
    if np.ma.is_masked(value):
        raise InvalidArgument(f"{where} has masked elements; fill them or leave them out")
    if hasattr(value, "__array__") and _names(value) is None and np.asarray(value).dtype == object:
        value = np.asarray(value).tolist()
    if dtype.base.names is not None:
        out = _structs(value, dtype.base, where)
    elif isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        rows = [convert(row, dtype.base, f"{where}[{at}]") for at, row in enumerate(value)]
        if len({row.shape for row in rows}) > 1:
            raise InvalidArgument(f"{where} has rows of different shapes")
        out = np.stack(rows)
    elif hasattr(value, "__array__") and not isinstance(value, float | complex):
        out = _cast(np.asarray(value), dtype.base, where)
    else:
        out = _cast(_objects(value, where), dtype.base, where)
    if out.shape == (0,) and dtype.shape != (0,):
        return out.reshape(0, *dtype.shape)
    if out.shape[len(outer(out, dtype)) :] != dtype.shape:
        raise InvalidArgument(f"{where} has the shape {out.shape}, which must end in {dtype.shape}")
    return out


def _objects(value: Any, where: str) -> Array:
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    try:
        return np.array(value, dtype=object)  # numpy's own choice of type would round large integers
    except ValueError:
        raise InvalidArgument(f"{where} has rows of different shapes") from None


def _structs(value: Any, dtype: DType, where: str) -> Array:
    names = dtype.names or ()
    shape = _check_fields(value, set(names), where)
    columns = {n: convert(_column(value, n), dtype[n], f"{where}.{n}") for n in names if dtype[n].itemsize}
    shapes = {name: outer(column, dtype[name]) for name, column in columns.items()}
    if len(set(shapes.values())) > 1:
        raise InvalidArgument(f"the fields of {where} have different numbers of values: {shapes}")
    out = np.zeros(next(iter(shapes.values()), shape), dtype)  # so that no padding shows old memory
    for name, column in columns.items():
        out[name] = column
    return out


def _names(value: Any) -> Any:
    """Returns the names of a record's fields or a table's columns, or None."""
    if isinstance(value, Mapping):
        return value.keys()
    if isinstance(value, np.ndarray | np.void):
        return value.dtype.names
    return getattr(value, "columns", None)


def _check_fields(value: Any, names: set[str], where: str) -> tuple[int, ...]:
    """Returns the shape of some records."""
    if isinstance(value, list | tuple):
        shapes = [() if type(v) is dict and v.keys() == names else _check_fields(v, names, where) for v in value]
        return (len(value), *(shapes[0] if shapes else ()))
    given = () if value is None and not names else _names(value)
    if given is None:
        raise InvalidArgument(
            f"{where} has the fields {sorted(names)}; give dicts, a structured array or a DataFrame, not {value!r:.40}"
        )
    if set(given) != names or len(given) != len(names):
        raise InvalidArgument(f"{where} has the fields {sorted(names)}, and was given {list(given)!r:.400}")
    return tuple(getattr(value, "shape", ()))


def _column(value: Any, name: str) -> Any:
    return [_column(v, name) for v in value] if isinstance(value, list | tuple) else value[name]


def _cast(values: Array, dtype: DType, where: str) -> Array:
    if values.dtype == dtype or values.size == 0:
        return values if values.dtype == dtype else np.zeros(values.shape, dtype)
    with np.errstate(all="ignore"):
        if values.dtype == object:
            out, exact = _cast_objects(values.ravel(), dtype, where)
        elif values.dtype.kind in "biuf" + "c" * (dtype.kind == "c"):
            out, exact = _cast_numbers(values.ravel(), dtype)
        else:
            raise InvalidArgument(f"{where} takes {dtype}, not {values.dtype}")
    if not exact.all():
        at = int(exact.argmin())
        place = str([int(i) for i in np.unravel_index(at, values.shape)]) if values.ndim else ""
        remedy = f"; if it may be rounded, use .astype(np.{dtype})" if dtype.kind in "fc" else ""
        raise InvalidArgument(f"{where}{place} is {values.item(at)!r:.40}, which {dtype} cannot hold{remedy}")
    return out.reshape(values.shape)


def _cast_numbers(values: Array, dtype: DType) -> tuple[Array, Array]:
    """Returns the cast, and which of its elements are exact."""
    out = values.astype(dtype)
    if dtype.kind == "c":
        part = out.real.dtype
        return out, _cast_numbers(values.real, part)[1] & _cast_numbers(values.imag, part)[1]
    # A cast that leaves the range may wrap or saturate, and so come back the same.
    exact = _within(values, dtype) & _within(out, values.dtype) & (out.astype(values.dtype) == values)
    return out, exact | np.isnan(values) if dtype.kind == "f" else exact


def _within(values: Array, dtype: DType) -> Any:
    if dtype.kind not in "iu" or values.dtype.kind == "b":
        return True
    limits = np.iinfo(dtype)
    if values.dtype.kind == "f":
        wide = values.astype(np.promote_types(values.dtype, np.float64))
        return (wide >= float(limits.min)) & (wide < float(limits.max + 1))
    own = np.iinfo(values.dtype)
    return (values >= max(limits.min, own.min)) & (values <= min(limits.max, own.max))


def _cast_objects(values: Array, dtype: DType, where: str) -> tuple[Array, Array]:
    """Is _cast_numbers for Python's numbers. Its floats have no width of their own, and so are rounded."""
    kinds = set(map(type, values))
    allowed = (numbers.Complex if dtype.kind == "c" else numbers.Real, np.bool_)
    for kind in kinds:
        if kind is np.timedelta64 or not issubclass(kind, allowed):
            culprit = next(v for v in values if type(v) is kind)
            uneven = "; its rows have different lengths" if hasattr(culprit, "__len__") and kind is not str else ""
            raise InvalidArgument(f"{where} takes {dtype}, not {culprit!r:.40}{uneven}")
    if any(issubclass(kind, np.generic) for kind in kinds):  # numpy's scalars compare as floats
        values = np.array([v.item() if isinstance(v, np.generic) else v for v in values], dtype=object)
    try:
        out = values.astype(dtype)
    except (OverflowError, ValueError):
        return values, np.array([_castable(v, dtype) for v in values])
    exact = out.astype(object) == values
    if dtype.kind in "fc" and not exact.all():
        wide = values.astype(np.promote_types(dtype, np.float64))
        floats = np.array([isinstance(v, float | complex) for v in values])
        exact |= floats & (np.isinf(out) == np.isinf(wide))
    return out, exact


def _castable(value: Any, dtype: DType) -> bool:
    try:
        np.array([value], dtype=object).astype(dtype)
    except (OverflowError, ValueError):
        return False
    return True


def nanoseconds(times: Any, where: str) -> Array:
    """Returns some times as nanoseconds since 1970. A number has no unit, and so is refused."""
    if getattr(getattr(times, "dtype", None), "tz", None):  # a column of pandas, which numpy would make objects
        times = np.asarray(times, f"datetime64[{times.dtype.unit}]")
    given = np.asarray(times.to_datetime64() if hasattr(times, "to_datetime64") else times)
    if given.dtype.kind != "M" and given.size:
        raise InvalidArgument(f"{where} must be of datetime64, not {given.dtype}; try .astype('datetime64[ms]')")
    # As seconds first, since a finer unit may overflow.
    seconds = given.astype("datetime64[s]")
    if not ((seconds > np.datetime64("1824")) & (seconds < np.datetime64("2116"))).all():
        raise InvalidArgument(f"{where} must be between the years 1824 and 2116, and none of them NaT")
    return given.astype("datetime64[ns]").astype("<i8")


def columns(keys: Array, values: Array, name: str) -> dict[str, Array]:
    """Returns a table whose columns all have one dimension. `name` is that of values which have no fields."""
    table = {"key": keys}

    def add(column: Array, path: str) -> None:
        if column.ndim == 1 and column.dtype.names is not None:
            for field in column.dtype.names:
                add(column[field], f"{path}.{field}" if path else field)
        else:
            flat = column if column.ndim == 1 else np.fromiter(column, object, len(column))
            table[f"{name}.key" if path == "key" else path or name] = np.ascontiguousarray(flat)

    add(values, "")
    return table
