"""The producer that a node runs for a ring, and the rules by which a batch takes effect once."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._connection import Connection
from ._errors import DeadlineExceeded, Error, FailedPrecondition, NotFound, OutcomeUnknown

T = TypeVar("T")

# A node that has lost a handle this often in one call will not do better.
MAX_OPENINGS = 3


@dataclass
class Handle:
    """An OpenRingResponse, and the numbers of its batches."""

    opened: Any
    last: int = 0
    waiting: set[int] = field(default_factory=set)


class Producer:
    def __init__(self, connection: Connection, names: dict[str, str], producer: str, description: Any) -> None:
        self._connection, self._description = connection, description
        self._request = {"name": names, "producer": producer}
        self.name = producer
        self._opening, self._numbering = threading.Lock(), threading.Lock()
        self._handle: Handle | None = None

    def handle(self, deadline: float, stale: Handle | None = None) -> Handle:
        """Returns the handle, or opens one if that is `stale`."""
        if not self._opening.acquire(timeout=min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)):
            raise DeadlineExceeded("the ring is still being opened")
        try:
            if self._handle is None or self._handle is stale:
                opened = self._connection.call("OpenRing", self._request, deadline)
                was, now = self._description, opened.description
                if (was.max_key_bytes, was.message, was.reply) != (now.max_key_bytes, now.message, now.reply):
                    self._connection.call("CloseRing", {"handle": opened.handle}, deadline)
                    raise FailedPrecondition("the ring has other types now; get it from the client again")
                self._handle = Handle(opened)
            return self._handle
        finally:
            self._opening.release()

    def use(self, request: Callable[[Handle], T], deadline: float) -> T:
        """Makes a request, and again with a new handle if the node says that it lacks this one."""
        handle = None
        for _ in range(MAX_OPENINGS - 1):
            handle = self.handle(deadline, handle)
            try:
                return request(handle)
            except NotFound:  # after a try that may have arrived, this would be an OutcomeUnknown
                continue
        return request(self.handle(deadline, handle))

    def send(self, method: str, batch: dict[str, Any], deadline: float) -> Any:
        """Returns the RingReplies to a batch."""

        def request(handle: Handle) -> Any:
            with self._numbering:
                sequence = handle.last = handle.last + 1
                handle.waiting.add(sequence)
                numbers = {"handle": handle.opened.handle, "sequence": sequence, "oldest": min(handle.waiting)}
            try:
                return self._connection.call(method, batch | numbers, deadline, changes=True)
            except (OutcomeUnknown, KeyboardInterrupt):
                if self.name:  # only a new run of it may give these positions again
                    self._handle = None
                raise
            finally:
                with self._numbering:
                    handle.waiting.remove(sequence)

        try:
            return self.use(request, deadline)
        except OutcomeUnknown as unknown:
            if not self.name or isinstance(unknown, DeadlineExceeded):
                raise
            try:  # on whichever node is left, since the ring knows the positions that it has had
                return self.use(request, deadline)
            except Error as error:
                raise unknown from error

    def close(self) -> None:
        if (handle := self._handle) is not None:
            self._handle = None
            self._connection.call("CloseRing", {"handle": handle.opened.handle}, time.monotonic() + 1, patience=0)
