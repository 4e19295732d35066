"""The exceptions."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Error(Exception):
    """Any failure. Unless it is an OutcomeUnknown, a GrainError or a RingFaults, no actor has changed."""


class InvalidArgument(Error, ValueError):
    """A value, a key or a kernel's source is refused."""


class NotFound(Error, LookupError):
    """There is no such kind, method, ring or actor."""


class LimitExceeded(Error):
    """Something is too large, or the node has no room for it now."""


class FailedPrecondition(Error):
    """No device suits the work, or the ring or the consumer is no longer as it was."""


class Unavailable(Error, ConnectionError):
    """No node could be reached, or one could not do the work just now."""


class DeadlineExceeded(Error, TimeoutError):
    """The timeout has passed."""


class GrainError(Error):
    """A grain's handler ran, and returned this error."""


class OutcomeUnknown(Error):
    """What was sent has taken effect once or not at all.

    Of a batch, the messages before `done` have run, with these `replies`, and those from `sent` on have not.
    `failed` has the index of each message before `done` that faulted.
    """

    done: int = 0
    sent: int = 1
    replies: NDArray[Any] | None = None
    failed: NDArray[Any] | None = None


class UnknownAtDeadline(OutcomeUnknown, DeadlineExceeded):
    """The timeout has passed after something was sent."""


class KernelFault(Error):
    """A work-item did what would panic in Go. `kind` is the rule that it broke, such as "index"."""

    file: str
    line: int
    item: tuple[int, ...]
    kind: str


class Fault(NamedTuple):
    """Why the message at a position `at` in a batch had no effect."""

    at: int
    key: str | int
    file: str
    line: int
    reason: str


class RingFaults(Error):
    """Some messages of a batch had no effect, and all the others ran.

    `failed` has the index of each that faulted, and its place in `replies` is zero. `faults` explains the first 100.
    """

    replies: NDArray[Any]
    failed: NDArray[Any]
    faults: list[Fault]


class Missed(Error):
    """So many publications, `count`, went before the consumer had them. It goes on after the gap."""

    count: int
