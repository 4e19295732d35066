"""The gRPC channel: its messages, its deadlines, its errors, and when a request may be sent again."""

import math
import os
import socket
import time
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, empty_pb2, message_factory, unknown_fields

from . import _errors as errors

RECONNECT_SECONDS = 10
RECONNECT_PAUSE = 0.05
NODE_NAME = "node.granary.internal"

# A pool of its own keeps these apart from any stubs that the program has generated.
_pool: Any = descriptor_pool.DescriptorPool()
_files = descriptor_pb2.FileDescriptorSet.FromString((resources.files("granary") / "service.binpb").read_bytes())
for _file in _files.file:
    _pool.Add(_file)
_service = _pool.FindServiceByName("granary.v1.Granary")

_OPTIONS = {
    "grpc.max_receive_message_length": -1,  # the node has the limits
    "grpc.enable_http_proxy": 0,
    "grpc.service_config_disable_resolution": 1,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # A node that falls silent in the middle of a call is given up after two of these.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
}

_CLASSES: dict[str, type[errors.Error]] = {
    "INVALID_ARGUMENT": errors.InvalidArgument,
    "NOT_FOUND": errors.NotFound,
    "UNIMPLEMENTED": errors.NotFound,
    "RESOURCE_EXHAUSTED": errors.LimitExceeded,
    "FAILED_PRECONDITION": errors.FailedPrecondition,
    "UNAVAILABLE": errors.Unavailable,
    "DEADLINE_EXCEEDED": errors.DeadlineExceeded,
}


class Failure:
    """A gRPC error, with what its details say."""

    def __init__(self, error: Any, address: str, seconds_left: float | None) -> None:
        self.code: str = error.code().name
        self.text: str = error.details() or self.code
        # At the deadline the node resets the stream, which may come before gRPC's own timer here.
        if self.code == "CANCELLED" and seconds_left is not None and seconds_left < 0.01:
            self.code, self.text = "DEADLINE_EXCEEDED", "Deadline Exceeded"
        self.details: dict[str, bytes] = {}
        status = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
        fields: Any = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(status))
        for field in fields:
            if field.field_number == 3:  # google.rpc.Status.details
                detail = any_pb2.Any.FromString(field.data)
                self.details[detail.TypeName()] = detail.value
        # A node's own errors all have details.
        self.broken = not self.details and self.code in ("UNAVAILABLE", "CANCELLED", "UNKNOWN")
        # gRPC has no other sign that it had no connection to send on. Without this one, the outcome is unknown.
        self.unsent = self.broken and self.text.startswith(("failed to connect to all addresses", "errors resolving"))
        if self.broken:
            self.text = f"{'cannot reach' if self.unsent else 'lost the connection to'} {address}: {self.text}"

    def _detail(self, name: str) -> Any:
        name = "granary.v1." + name
        if name not in self.details:
            return None
        return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name)).FromString(self.details[name])

    def error(self, changes: bool = False, in_doubt: bool = False) -> errors.Error:
        """Returns the exception for a request that `changes` actors, of which an earlier try may be `in_doubt`."""
        failure, fault = self._detail("CallFailure"), self._detail("KernelFault")
        if failure and failure.outcome == failure.GRAIN:
            return errors.GrainError(self.text)
        if changes and (in_doubt or not (self.unsent or failure and failure.outcome == failure.NOT_DELIVERED)):
            unknown = errors.UnknownAtDeadline if self.code == "DEADLINE_EXCEEDED" else errors.OutcomeUnknown
            cause = self.text.removeprefix("outcome unknown: ").removeprefix("not delivered: ")
            return unknown(f"outcome unknown{', since the connection broke and then' if in_doubt else ''}: {cause}")
        if fault:
            error = errors.KernelFault(self.text)
            error.file, error.line, error.item, error.kind = fault.file, fault.line, tuple(fault.item), fault.kind
            return error
        return (errors.Unavailable if self.broken else _CLASSES.get(self.code, errors.Error))(self.text)


class Connection:
    """A channel to the first node of some that answers."""

    def __init__(self, addresses: Sequence[str], certs: str | os.PathLike[str] | None, timeout: float) -> None:
        self.address, self.timeout, self.closed = ", ".join(addresses), timeout, False
        parts = [address.rpartition(":") for address in addresses]
        if not parts or not all(host and "/" not in host and port.isdigit() for host, _, port in parts):
            raise errors.InvalidArgument(f"give a node's listen address as HOST:PORT, not {self.address!r}")
        target = "dns:///" + addresses[0]
        try:
            if len(parts) > 1:  # gRPC takes a list only of numbers
                target = "ipv4:" + ",".join(f"{socket.gethostbyname(host)}:{port}" for host, _, port in parts)
        except OSError as error:
            raise errors.Unavailable(f"one of {self.address} has no IPv4 address: {error}") from None
        if certs is None:
            self._channel = grpc.insecure_channel(target, list(_OPTIONS.items()))
        else:
            files = [(Path(certs) / name).read_bytes() for name in ("ca.crt", "tls.key", "tls.crt")]
            options = [*_OPTIONS.items(), ("grpc.ssl_target_name_override", NODE_NAME)]
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), options)

    def close(self) -> None:
        self.closed = True
        self._channel.close()

    def deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self.timeout if timeout is None else timeout)

    def _start(self, name: str, request: Any, deadline: float) -> Any:
        if self.closed:
            raise errors.FailedPrecondition("the client is closed")
        method = _service.methods_by_name[name]
        shape = "_".join("stream" if many else "unary" for many in (method.client_streaming, method.server_streaming))
        stub = getattr(self._channel, shape)(
            f"/{_service.full_name}/{name}",
            request_serializer=lambda f: message_factory.GetMessageClass(method.input_type)(**f).SerializeToString(),
            response_deserializer=message_factory.GetMessageClass(method.output_type).FromString,
        )
        return stub(request, timeout=None if math.isinf(deadline) else deadline - time.monotonic())

    def call(
        self,
        name: str,
        request: dict[str, Any],
        deadline: float,
        *,
        changes: bool = False,
        repeatable: bool = True,
        patience: float = RECONNECT_SECONDS,
    ) -> Any:
        """Makes a call, again if it was not sent or is `repeatable`, until the connection is down for `patience`."""
        in_doubt, give_up = False, math.inf
        while True:
            began = time.monotonic()
            try:
                return self._start(name, request, deadline)
            except grpc.RpcError as error:
                failure = Failure(error, self.address, deadline - time.monotonic())
            if not failure.unsent:  # the connection was up meanwhile
                give_up += time.monotonic() - began
            give_up = min(give_up, deadline, time.monotonic() + patience)
            again = failure.unsent or failure.broken and repeatable
            if not again or self.closed or time.monotonic() + RECONNECT_PAUSE >= give_up:
                raise failure.error(changes, in_doubt)
            in_doubt = in_doubt or not failure.unsent
            time.sleep(RECONNECT_PAUSE)

    def stream(self, name: str, request: dict[str, Any] | Iterator[dict[str, Any]], deadline: float) -> Any:
        """Starts a call whose responses are a stream. The caller cancels it."""
        return self._start(name, request, deadline)

    def responses(self, call: Any) -> Iterator[Any]:
        try:
            for response in call:  # noqa: UP028 - "yield from" would pass on a close
                yield response
        except grpc.RpcError as error:
            raise Failure(error, self.address, call.time_remaining()).error() from None
