"""Consumers of a ring's outputs."""

import math
import queue
import time
from collections.abc import Iterator
from typing import Any, Self

from ._connection import Connection
from ._errors import FailedPrecondition, Missed, Unavailable
from ._keys import keys_in
from ._values import Array, columns, decode, dtype_of

LONGEST_POLL = 60  # seconds


class Consumer:
    """A named reader of an output, from `Ring.consume`, for one thread. It yields tables, as `Ring.scan` gives.

    To ask for a table commits the earlier ones, and so does the end of a `with` block that raises nothing.
    """

    def __init__(self, connection: Connection, names: dict[str, Any], cursor: bytes) -> None:
        self._connection, self._names = connection, names
        self.cursor = cursor
        """The place after the last table. Store it with what you make of that table, to act on each exactly once."""
        self._call: Any = None
        self._at = cursor  # that of the stream
        self._closed, self._uncommitted = False, False
        self._held: Any = None  # a page whose gap has been reported, and whose rows have yet to be
        self._requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._exchange({})

    def _open(self) -> None:
        # Unlike a stream, this waits for the connection.
        ring = self._connection.call("DescribeRing", self._names["name"], self._connection.deadline(None))
        self._requests, self._strings = queue.SimpleQueue(), ring.max_key_bytes > 0
        self._requests.put({"consumer": self._names, "cursor": self.cursor})
        self._call = self._connection.stream("Consume", iter(self._requests.get, None), math.inf)
        first = next(self._connection.responses(self._call))
        self._dtype, self.cursor, self._at = dtype_of(first.type), first.cursor, first.cursor

    def _hang_up(self) -> None:
        self._requests.put(None)
        if self._call is not None:
            self._call.cancel()
        self._call = None

    def _exchange(self, request: dict[str, Any], again: bool = True) -> Any:
        """Returns the page for a request. After any failure, a new stream goes on from the cursor."""
        if self._closed:
            raise FailedPrecondition("the consumer is closed")
        try:
            if self._call is None or self._at != self.cursor:  # an interrupt has dropped a page
                self._hang_up()
                self._open()
            self._requests.put(request)
            page = next(self._connection.responses(self._call))
            self._at = page.cursor
            return page
        except BaseException as error:
            self._hang_up()
            self._closed = isinstance(error, FailedPrecondition)  # or it would take its name back from a later one
            if not again or not isinstance(error, Unavailable):
                raise
        return self._exchange(request, again=False)

    def poll(self, timeout: float = math.inf) -> dict[str, Array] | None:
        """Returns the next table, with at least one row, or None if there is none within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            page, self._held = self._held, None
            if page is None:
                wait = math.ceil(1000 * min(max(deadline - time.monotonic(), 0), LONGEST_POLL))
                page = self._exchange({"commit": self._uncommitted, "wait_milliseconds": wait})
                self._uncommitted = False
                if page.missed:  # before the cursor passes it, so that a crash cannot hide it
                    self._held = page
                    gap = Missed(f"{page.missed} publications are no longer kept; the consumer goes on after them")
                    gap.count = page.missed
                    raise gap
            keys = keys_in(page, self._strings)
            table = columns(keys, decode(page.values, self._dtype, len(keys)), "value")
            self.cursor, self._uncommitted = page.cursor, bool(len(keys) or page.missed)
            if len(keys):
                return table
            if not page.missed and time.monotonic() >= deadline:
                return None

    def __iter__(self) -> Iterator[dict[str, Array]]:
        while (table := self.poll()) is not None:
            yield table

    def commit(self) -> None:
        """Says that the program is done with all tables so far, and returns once the ring has stored that."""
        if self._held is None:  # or else the request for that page has committed them
            self._exchange({"commit": True})
        self._uncommitted = False

    def close(self) -> None:
        """Commits nothing. The ring goes on keeping publications for the name, until `Ring.delete_consumer`."""
        self._closed = True
        self._hang_up()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None and self._uncommitted and not self._closed:
                self.commit()
        finally:
            self.close()
