"""The client."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ._connection import Connection
from ._errors import Error, InvalidArgument, KernelFault, Unavailable
from ._kernels import Parameters, encode
from ._ring import Ring
from ._values import convert

MAX_KERNELS = 256  # whose parameters a client remembers

Source = str | os.PathLike[str]
Range = int | np.integer[Any] | Sequence[int]


def connect(*addresses: str, certs: str | os.PathLike[str] | None = None, timeout: float = 60) -> "Client":
    """Connects to the first node that answers, and to another of them if that one is lost.

    `certs` is a client's directory from `granary certs`. `timeout` is the default for each call, in seconds.
    """
    connection = Connection(addresses, certs, timeout)
    try:
        connection.call("CloseRing", {}, connection.deadline(None), patience=0)  # which does nothing
    except BaseException as error:
        connection.close()
        if isinstance(error, Unavailable):
            error.add_note(f"Check that a node listens there, and {'takes these' if certs else 'needs no'} certs.")
        raise
    return Client(connection)


class Gradient(NamedTuple):
    """The slices that a kernel wrote, and the derivatives by each argument that holds floats."""

    out: dict[str, Any]
    by: dict[str, Any]


class Client:
    """A connection to a cluster, from `connect`. Threads may share it, and processes may not."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._rings: dict[tuple[str, str, str], Ring] = {}
        self._kernels: dict[tuple[str, str], Parameters] = {}

    def close(self) -> None:
        """Ends the calls that are running, and frees what the node holds for this client."""
        for ring in self._rings.values():
            with contextlib.suppress(Error):  # the node will do so itself
                ring._close()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(
        self,
        kind: str,
        key: str,
        method: str,
        request: object = None,
        *,
        idempotency_key: str = "",
        timeout: float | None = None,
    ) -> Any:
        """Calls a grain, and returns its reply. Both go as JSON; with no request, it gets its type's zero value."""
        return json.loads(self._call(kind, key, method, request, idempotency_key, False, timeout))

    def tell(
        self,
        kind: str,
        key: str,
        method: str,
        request: object = None,
        *,
        idempotency_key: str = "",
        timeout: float | None = None,
    ) -> None:
        """Is `call`, but returns once the request is in the grain's mailbox."""
        self._call(kind, key, method, request, idempotency_key, True, timeout)

    def _call(
        self, kind: str, key: str, method: str, body: object, once: str, tell: bool, timeout: float | None
    ) -> Any:
        if not isinstance(key, str):
            raise InvalidArgument(f"a grain's key is a string, not {key!r:.40}")
        request = {"kind": kind, "key": key, "method": method, "idempotency_key": once, "tell": tell}
        try:
            if body is not None:
                request["json"] = json.dumps(body, allow_nan=False, default=_plain)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"the request has no form in JSON: {error}") from None
        deadline = self._connection.deadline(timeout)
        return self._connection.call("Call", request, deadline, changes=True, repeatable=False).json

    def run(
        self,
        source: Source,
        name: str,
        over: Range,
        args: Mapping[str, Any] | None = None,
        /,
        *,
        device: str = "",
        timeout: float | None = None,
        **named: Any,
    ) -> dict[str, Any]:
        """Runs a kernel over a range, and returns the slices that it may write. The arguments do not change.

        `source` is the text of a Go file, or its Path. Arguments go by name, in `args` or as keywords.
        """
        return self._launch(source, name, over, dict(args or {}, **named), None, device, timeout).out

    def grad(
        self,
        source: Source,
        name: str,
        over: Range,
        args: Mapping[str, Any] | None = None,
        /,
        *,
        adjoints: Mapping[str, Any],
        device: str = "",
        timeout: float | None = None,
        **named: Any,
    ) -> Gradient:
        """Is `run`, and also differentiates the sum of the results, each weighed by its element in `adjoints`."""
        return self._launch(source, name, over, dict(args or {}, **named), adjoints, device, timeout)

    def _launch(
        self,
        source: Source,
        name: str,
        over: Range,
        given: Mapping[str, Any],
        adjoints: Mapping[str, Any] | None,
        device: str,
        timeout: float | None,
    ) -> Gradient:
        if not isinstance(source, str):
            path = Path(source)
            try:
                return self._launch(path.read_text("utf-8-sig"), name, over, given, adjoints, device, timeout)
            except Error as error:  # the node has only the text, which it calls kernel.go
                error.args = (str(error).replace("kernel.go:", f"{path.name}:"),)
                if isinstance(error, KernelFault) and error.file == "kernel.go":
                    error.file = path.name
                raise
        if source.endswith(".go") and "\n" not in source:
            raise InvalidArgument(f"the source is the text of a file; to read one, give pathlib.Path({source!r})")
        deadline, request = self._connection.deadline(timeout), dict[str, Any](source=source, name=name)
        if (parameters := self._kernels.get((source, name))) is None:
            parameters = Parameters(name, self._connection.call("DescribeKernel", request, deadline))
            if len(self._kernels) >= MAX_KERNELS:
                self._kernels.clear()
            self._kernels[source, name] = parameters
        args = parameters.arguments(given)
        sizes = convert(over, np.dtype(np.int64), "the range").ravel().tolist()
        request.update(over=sizes, device=device, binary=encode(args))
        if adjoints is not None:
            request["binary_adjoints"] = encode(parameters.weights(adjoints, args))
        # A launch changes nothing, but one that took its node down must not go on to the next.
        response = self._connection.call("Run" if adjoints is None else "Grad", request, deadline, repeatable=False)
        return Gradient(parameters.results(response.binary, args), parameters.results(response.binary_gradients, args))

    def ring(self, name: str, *, handler: str = "", producer: str = "", timeout: float | None = None) -> Ring:
        """Returns a sharded ring that exists, with the types that it has now.

        `handler` chooses among rings that were opened together. A `producer` name lets tells have positions.
        """
        names = {"ring": name, "handler": handler}
        description = self._connection.call("DescribeRing", names, self._connection.deadline(timeout))
        ring = self._rings.get((name, handler, producer))
        if ring is None or ring._description != description:
            ring = self._rings[name, handler, producer] = Ring(self._connection, names, producer, description)
        return ring


def _plain(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"it has a {type(value).__name__}")
    if value.dtype.names is None:
        return value.tolist()
    record: Any = value
    return list(record) if value.ndim else {name: record[name] for name in value.dtype.names}
