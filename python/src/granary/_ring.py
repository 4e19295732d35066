"""Sharded rings."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._connection import Connection
from ._consumer import Consumer
from ._errors import Error, Fault, InvalidArgument, NotFound, OutcomeUnknown, RingFaults, UnknownAtDeadline
from ._keys import Keys, keys_in
from ._producer import Handle, Producer
from ._values import Array, DType, columns, convert, decode, dtype_of, nanoseconds, outer

# A batch goes in parts of at most this size, with their replies. A node takes four times as much.
PART_BYTES, PART_MESSAGES = 8 << 20, 1 << 18
MAX_FAULTS = 100
INT64 = np.dtype("<i8")


class Ring:
    """The actors of a sharded ring, from `Client.ring`. Threads may share it, unless it has a producer's name."""

    def __init__(self, connection: Connection, names: dict[str, str], producer: str, description: Any) -> None:
        self._connection, self._names, self._description = connection, names, description
        self._producer = Producer(connection, names, producer, description)
        self.state_dtype: DType = dtype_of(description.state)
        self.message_dtype: DType = dtype_of(description.message)
        self.reply_dtype: DType = dtype_of(description.reply)
        self.outputs: dict[str, DType] = {name: dtype_of(t) for name, t in sorted(description.outputs.items())}

    def ask(self, keys: Any, messages: Any, *, timeout: float | None = None) -> Array:
        """Sends `messages[i]` to `keys[i]`, in order for each key, and returns the replies, which are final.

        If some messages fault, the others still run, and RingFaults has their replies.
        """
        return self._send("Ask", keys, messages, {}, timeout)

    def tell(
        self, keys: Any, messages: Any, *, times: Any = None, positions: Any = None, timeout: float | None = None
    ) -> None:
        """Is `ask` without replies or faults, and returns once the ring's log has the messages.

        `times` are for event time. `positions` rise, and let a named producer repeat messages without effect.
        """
        extras = {}
        if times is not None:
            extras["times"] = nanoseconds(times, "times")
        if positions is not None:
            rising = extras["positions"] = convert(positions, INT64, "positions")
            if rising.ndim == 1 and (rising[1:] <= rising[:-1]).any():
                raise InvalidArgument("positions must always rise")
        self._send("Tell", keys, messages, extras, timeout)

    def advance_time(self, to: Any, *, timeout: float | None = None) -> None:
        """Promises that none of this client's later messages is before a time, so that the watermark can move."""
        batch = {"watermark": nanoseconds(to, "the time").item()}
        self._producer.send("Tell", batch, self._connection.deadline(timeout))

    def position(self, *, timeout: float | None = None) -> int:
        """Starts a named producer anew, and returns the position from which it should go on."""
        self._producer.close()
        return int(self._producer.handle(self._connection.deadline(timeout)).opened.position)

    def _send(self, method: str, given: Any, messages: Any, extras: dict[str, Array], timeout: float | None) -> Array:
        keys = Keys(given, self._description.max_key_bytes)
        arrays = {"messages": self._messages(messages, keys.count), **extras}
        for name, values in arrays.items():
            if (shape := outer(values, self.message_dtype) if name == "messages" else values.shape) != (keys.count,):
                raise InvalidArgument(
                    f"there are {keys.count} keys, and {name} in the shape {shape}; give one for each"
                )
        replies = np.zeros(keys.count if method == "Ask" else 0, self.reply_dtype)
        size = keys.width() + self.message_dtype.itemsize + self.reply_dtype.itemsize + 8 * len(extras)
        step, deadline = min(PART_BYTES // size, PART_MESSAGES), self._connection.deadline(timeout)
        failed: list[int] = []
        faults: list[Fault] = []
        for start in range(0, keys.count, step):
            end = min(start + step, keys.count)
            batch = {name: values[start:end].tobytes() for name, values in arrays.items()}
            if timeout is None:  # the default must not limit a batch's length
                deadline = self._connection.deadline(None)
            try:
                answer = self._producer.send(method, {"keys": keys.part(start, end), **batch}, deadline)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(_progress(start, end, keys.count))
                raise
            except Error as error:
                if start == 0 and not isinstance(error, OutcomeUnknown):
                    raise
                sent = end if isinstance(error, OutcomeUnknown) else start
                kind = UnknownAtDeadline if isinstance(error, TimeoutError) else OutcomeUnknown
                unknown = kind(f"{error}. {_progress(start, sent, keys.count)}")
                unknown.done, unknown.sent = start, sent
                unknown.replies, unknown.failed = replies[:start], np.array(failed, np.int64)
                raise unknown from None
            if data := answer.replies:
                replies[start:end] = np.frombuffer(data, self.reply_dtype)
            failed += (start + at for at in answer.failed)
            for f in answer.faults[: MAX_FAULTS - len(faults)]:
                faults.append(Fault(start + f.index, keys[start + f.index], f.file, f.line, f.reason))
        if failed:
            raise _faults(replies, failed, faults)
        return replies

    def _messages(self, messages: Any, count: int) -> Array:
        dtype = self.message_dtype
        if messages is None and dtype.itemsize == 0:
            return np.zeros(count, dtype)
        if isinstance(messages, Iterator):
            messages = list(messages)
        if not self._description.several_handlers or not isinstance(messages, list | tuple):
            return convert(messages, dtype, "messages")
        tag, *handlers = dtype.names or ()
        rows: dict[str, list[int]] = {handler: [] for handler in handlers}
        for at, message in enumerate(messages):
            if not isinstance(message, Mapping) or len(message) != 1 or (handler := next(iter(message))) not in rows:
                raise InvalidArgument(f"messages[{at}] must be a dict with one of the handlers {handlers} as its key")
            rows[handler].append(at)
        out = np.zeros(len(messages), dtype)
        for number, (handler, places) in enumerate(rows.items()):
            values = convert([messages[at][handler] for at in places], dtype[handler], f"the messages to {handler}")
            if outer(values, dtype[handler]) != (len(places),):
                raise InvalidArgument(f"each message to {handler} must be one value of {dtype[handler]}")
            out[tag][places], out[handler][places] = number, values
        return out

    def read(self, key: str | bytes | int | np.integer[Any], *, timeout: float | None = None) -> Any:
        """Returns the state of one actor, or raises NotFound."""
        keys, deadline = Keys([key], self._description.max_key_bytes), self._connection.deadline(timeout)

        def request(handle: Handle) -> Any:
            read = self._connection.call("Read", {"handle": handle.opened.handle, "key": keys.part(0, 1)}, deadline)
            return decode(read.state, dtype_of(handle.opened.description.state), 1) if read.HasField("state") else None

        if (states := self._producer.use(request, deadline)) is None:
            raise NotFound(f"ring {self._names['ring']!r} has no actor with the key {key!r}")
        return states[0]

    def scan(self, *, timeout: float = math.inf) -> dict[str, Array]:
        """Returns a table of all actors, in no order: the column "key", and one for each field of the state.

        pandas.DataFrame(ring.scan())
        """
        pages = list(self._scan(self._connection.deadline(timeout)))
        return {name: np.concatenate([page[name] for page in pages]) for name in pages[0]}

    def pages(self) -> Iterator[dict[str, Array]]:
        """Is `scan` in tables of about 1 MiB."""
        return (page for page in self._scan(math.inf) if len(page["key"]))

    def _scan(self, deadline: float) -> Iterator[dict[str, Array]]:
        # Unlike a stream, this waits for the connection.
        reached = min(deadline, self._connection.deadline(None))
        strings = self._connection.call("DescribeRing", self._names, reached).max_key_bytes > 0
        call = self._connection.stream("Scan", self._names, deadline)
        try:
            for page in self._connection.responses(call):
                if page.HasField("type"):
                    dtype = dtype_of(page.type)
                keys = keys_in(page, strings)
                yield columns(keys, decode(page.values, dtype, len(keys)), "state")
        finally:
            call.cancel()

    def consume(self, output: str, name: str, *, cursor: bytes = b"") -> Consumer:
        """Opens the consumer of a name, at its last commit or at a `cursor`, and ends any earlier one."""
        return Consumer(self._connection, {"name": self._names, "output": output, "consumer": name}, cursor)

    def delete_consumer(self, output: str, name: str, *, timeout: float | None = None) -> None:
        """Has the ring stop keeping publications for a consumer."""
        request = {"name": self._names, "output": output, "consumer": name}
        self._connection.call("DeleteConsumer", request, self._connection.deadline(timeout))

    def _close(self) -> None:
        self._producer.close()


def _progress(done: int, sent: int, count: int) -> str:
    return f"Of {count} messages, the first {done} have run, the next {sent - done} may have, and the rest have not."


def _faults(replies: Array, failed: list[int], faults: list[Fault]) -> RingFaults:
    first = faults[0]
    place = f" at {first.file}:{first.line}" if first.line else ""
    error = RingFaults(
        f"{len(failed)} of {len(replies)} messages faulted, and the others ran. "
        f"The first is number {first.at}, to {first.key!r}{place}: {first.reason}"
    )
    error.replies, error.failed, error.faults = replies, np.array(failed, np.int64), faults
    return error
