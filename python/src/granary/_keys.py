"""The keys of a ring's actors, as they travel."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ._errors import InvalidArgument
from ._values import Array, convert, decode

UINT64 = np.dtype("<u8")
# A key may be any bytes. Those that are not UTF-8 come back as a str that stands for them.
ESCAPES = "surrogateescape"


class Keys:
    """Some keys that have been checked, for a ring whose keys have up to `longest` bytes or, with 0, are numbers."""

    def __init__(self, keys: Any, longest: int) -> None:
        if (
            isinstance(keys, str | bytes | set | dict)
            or not isinstance(keys, Iterable)
            or getattr(keys, "ndim", 1) != 1
        ):
            raise InvalidArgument(f"keys must be a list, an array or a column, not {keys!r:.40}")
        self._lengths: bytes | None = None
        if longest == 0:
            numbers = _numbers(keys if hasattr(keys, "__array__") else list(keys))
            self.count, self._data = len(numbers), memoryview(np.ascontiguousarray(numbers).view(np.uint8))
            return
        data, lengths = _strings(keys.tolist() if hasattr(keys, "tolist") else list(keys))
        if lengths.max(initial=0) > longest:
            at = int(lengths.argmax())
            raise InvalidArgument(
                f"keys[{at}] has {lengths[at]} bytes and the ring takes {longest}; shorten or hash it"
            )
        self.count, self._data, self._lengths = len(lengths), memoryview(data), lengths.astype(np.uint8).tobytes()
        self._starts = np.concatenate(([0], np.cumsum(lengths)))

    def width(self) -> int:
        """Returns the most bytes that one takes."""
        return 8 if self._lengths is None else 1 + int(np.frombuffer(self._lengths, np.uint8).max(initial=0))

    def part(self, start: int, end: int) -> dict[str, bytes]:
        """Returns some as RingKeys."""
        if self._lengths is None:
            return {"data": bytes(self._data[8 * start : 8 * end])}
        return {"data": bytes(self._data[self._starts[start] : self._starts[end]]), "lengths": self._lengths[start:end]}

    def __getitem__(self, at: int) -> str | int:
        data = self.part(at, at + 1)["data"]
        return int.from_bytes(data, "little") if self._lengths is None else data.decode(errors=ESCAPES)


def _numbers(keys: Any) -> Array:
    numbers = convert(keys, UINT64, "keys")
    if numbers.ndim != 1:
        raise InvalidArgument(f"keys must have one dimension, not the shape {numbers.shape}")
    given = np.asarray(keys).dtype if hasattr(keys, "__array__") else UINT64
    if given.kind == "f" and numbers.max(initial=0) >= 2 ** (np.finfo(given).nmant + 1):
        raise InvalidArgument(f"keys as large as these are rounded in {given}; keep them as integers throughout")
    return numbers


def _strings(keys: list[Any]) -> tuple[bytes, Array]:
    try:
        data, lengths = "".join(keys).encode("ascii"), map(len, keys)
    except (TypeError, UnicodeError):
        encoded = [_encode(key, at) for at, key in enumerate(keys)]
        data, lengths = b"".join(encoded), map(len, encoded)
    return data, np.fromiter(lengths, np.int64, len(keys))


def _encode(key: object, at: int) -> bytes:
    if isinstance(key, bytes):
        return key
    if not isinstance(key, str):
        raise InvalidArgument(f"the ring's keys are strings, and keys[{at}] is {key!r:.40}")
    try:
        return key.encode(errors=ESCAPES)
    except UnicodeError:
        raise InvalidArgument(f"keys[{at}] has half of a surrogate pair; give the whole character") from None


def keys_in(page: Any, strings: bool) -> Array:
    """Returns the keys of a RingPage."""
    data, lengths = page.keys.data, page.keys.lengths
    if not strings:
        return decode(data, UINT64)
    ends = np.cumsum(np.frombuffer(lengths, np.uint8), dtype=np.int64).tolist()
    keys = (data[end - length : end].decode(errors=ESCAPES) for end, length in zip(ends, lengths, strict=True))
    return np.fromiter(keys, object, len(lengths))
