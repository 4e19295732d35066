"""Call grains, run kernels and use sharded rings on a Granary cluster.

client = granary.connect("127.0.0.1:7410")
out = client.run(source, "Saxpy", 3, a=2, x=x, y=y)
replies = client.ring("cards").ask(keys, messages)
"""

from ._client import Client, Gradient, connect
from ._consumer import Consumer
from ._errors import (
    DeadlineExceeded,
    Error,
    FailedPrecondition,
    Fault,
    GrainError,
    InvalidArgument,
    KernelFault,
    LimitExceeded,
    Missed,
    NotFound,
    OutcomeUnknown,
    RingFaults,
    Unavailable,
)
from ._ring import Ring

__all__ = [
    "Client",
    "Consumer",
    "DeadlineExceeded",
    "Error",
    "FailedPrecondition",
    "Fault",
    "Gradient",
    "GrainError",
    "InvalidArgument",
    "KernelFault",
    "LimitExceeded",
    "Missed",
    "NotFound",
    "OutcomeUnknown",
    "Ring",
    "RingFaults",
    "Unavailable",
    "connect",
]
