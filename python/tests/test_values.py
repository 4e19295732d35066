import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
import pytest

from granary import InvalidArgument
from granary._values import convert, nanoseconds

NUMBERS = ["bool", "i1", "u1", "i4", "u4", "i8", "u8", "f4", "f8"]
EDGES = [0, 1, -1, 2, 0.5, 0.1, 1e300, math.inf, math.nan]
EDGES += [sign * 2**bits + step for sign in (1, -1) for bits in (7, 8, 24, 31, 32, 53, 63, 64) for step in (-1, 0, 1)]


def holds(dtype: str, value: Any) -> bool:
    """Decides by Python's own comparisons, which are exact."""
    if dtype[0] == "f":
        with np.errstate(over="ignore"):
            return value != value or bool(np.dtype(dtype).type(value).item() == value)
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= value <= high and value == int(value))


@pytest.mark.parametrize("target", NUMBERS)
def test_a_number_is_taken_just_if_it_stays_the_same(target: str) -> None:
    for source, value in itertools.product([*NUMBERS, ">i8", ">f8", "f2", "list"], EDGES):
        if source == "list" and (isinstance(value, int) or target[0] != "f"):
            given: Any = [0.0, value]
        elif source != "list" and holds(source.lstrip(">"), value):
            given = np.array([0, value], object).astype(source)
        else:
            continue
        if holds(target, value):
            got = convert(given, np.dtype(target), "x")
            assert got.dtype == target and (got.item(1) == value or value != value), (source, value)
        else:
            with pytest.raises(InvalidArgument, match=r"x\[1\] is .*cannot hold"):
                convert(given, np.dtype(target), "x")


def test_only_pythons_floats_are_rounded() -> None:
    single = np.dtype("f4")
    assert convert([0.1, math.inf, 3], single, "x").tolist() == [np.float32(0.1), math.inf, 3]
    assert convert([0.1 + 2j], np.dtype("c8"), "x")[0] == np.complex64(0.1 + 2j)
    for lossy in (np.array([0.1]), [np.array([0.1])], pd.Series([0.1]), [1e300], [np.int64(2**53 + 1)]):
        with pytest.raises(InvalidArgument, match="astype"):
            convert(lossy, single, "x")


@pytest.mark.parametrize(
    "value",
    [
        ["1"],
        np.array(["1"]),
        [None],
        [[1], [2, 3]],
        [np.zeros(1), np.zeros(2)],
        np.array([1j]),
        np.array([1], "datetime64[s]"),
        np.ma.masked_array([1, 2], [False, True]),
        pd.Series([1, None], dtype="Int64"),
        {"a": 1},
    ],
)
def test_what_is_no_number_is_refused(value: Any) -> None:
    with pytest.raises(InvalidArgument, match="^x"):
        convert(value, np.dtype("i8"), "x")


def test_structs_go_by_name_and_have_clean_padding() -> None:
    want = np.dtype([("A", "i1"), ("B", "f8", (2,))], align=True)
    dirty = np.full(want.itemsize, 255, np.uint8).view(want)
    dirty[0] = (1, [2, 3])
    row = {"B": [2, 3], "A": 1}
    other = np.array([([2, 3], 1)], [("B", ">i2", (2,)), ("A", "u8")])
    for given in (dirty, other, list(other), [row], pd.Series([row]), pd.DataFrame([row]), {"A": [1], "B": [[2, 3]]}):
        assert convert(given, want, "x").tobytes() == b"\1" + bytes(7) + np.array([2.0, 3]).tobytes()
    assert convert([], want, "x").shape == (0,)
    for bad in ([{"A": 1}], [row | {"C": 1}], [(1, [2, 3])], [row | {"B": [1]}], {"A": [1, 2], "B": [[2, 3]]}, [1]):
        with pytest.raises(InvalidArgument):
            convert(bad, want, "x")


def test_times_have_a_unit() -> None:
    column = pd.Series(pd.to_datetime(["1970-01-01T01:00:01.5+01:00"]))
    for given in (column, column[0], np.array([1500], "datetime64[ms]")):
        assert nanoseconds(given, "t").item() == 1_500_000_000
    for bad in ([1500], np.array(["NaT"], "datetime64[s]"), np.array(["2600"], "datetime64[Y]")):
        with pytest.raises(InvalidArgument):
            nanoseconds(bad, "t")
