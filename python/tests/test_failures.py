import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

import granary
from cluster import PATIENCE, Link, Node, command, until
from granary import _connection, _ring


def total(client: granary.Client, key: int) -> int:
    try:
        return int(client.ring("sums").read(key))
    except granary.NotFound:
        return 0


@contextlib.contextmanager
def unanswered(link: Link, has_run: Callable[[], bool], then: Callable[[], object]) -> Iterator[None]:
    """Loses the answer to the block's request, and does something once that has taken effect."""

    def watch() -> None:
        until(has_run)
        then()

    link.deafen()
    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        yield
        watcher.result()


@pytest.fixture
def link(node: Node) -> Iterator[Link]:
    with contextlib.closing(Link(node)) as link:
        yield link


@pytest.fixture
def far(link: Link) -> Iterator[granary.Client]:
    with granary.connect(link.address, timeout=PATIENCE) as client:
        yield client


def test_a_batch_takes_effect_once_through_a_cut(client: granary.Client, far: granary.Client, link: Link) -> None:
    sums = far.ring("sums")
    sums.tell([10], [100])
    with unanswered(link, lambda: total(client, 10) == 3, link.cut):
        assert sums.ask([10, 10], [100, 100]).tolist() == [2, 3]
    with unanswered(link, lambda: total(client, 10) == 4, link.cut):
        sums.tell([10], [100])
    assert sums.ask([10], [100]).tolist() == [5]


def test_time_with_a_connection_uses_no_patience(far: granary.Client, monkeypatch: pytest.MonkeyPatch) -> None:
    class Cut(grpc.RpcError):  # type: ignore[misc]
        def code(self) -> object:
            return grpc.StatusCode.UNAVAILABLE

        def details(self) -> None: ...
        def trailing_metadata(self) -> None: ...

    clock, start = SimpleNamespace(now=time.monotonic(), sleep=time.sleep), far._connection._start
    clock.monotonic, waits = lambda: clock.now, [20, 20]

    def cut_twice(name: str, request: dict[str, object], deadline: float) -> object:
        if not waits:
            return start(name, request, deadline)
        clock.now += waits.pop()
        raise Cut

    monkeypatch.setattr(_connection, "time", clock)
    monkeypatch.setattr(far._connection, "_start", cut_twice)
    assert far.ring("sums").reply_dtype == np.int64 and not waits


def test_a_call_is_not_repeated(client: granary.Client, far: granary.Client, link: Link) -> None:
    def has_run() -> bool:
        return bool(client.call("account", "cut", "Deposit")["Balance"])

    with unanswered(link, has_run, link.cut), pytest.raises(granary.OutcomeUnknown):
        far.call("account", "cut", "Deposit", {"Amount": 1})
    assert far.call("account", "cut", "Deposit") == {"Balance": 1}


def test_a_consumer_loses_no_page(node: Node, client: granary.Client, far: granary.Client, link: Link) -> None:
    node.start_ring("Pay", "cut")
    with far.ring("cut").consume("large", "cut") as consumer:
        for cents in (2001, 2002):
            client.ring("cut").tell(["cut"], [{"Cents": cents, "Slot": 0, "Online": False}])
            with unanswered(link, lambda: link.lost > 0, link.cut):
                assert next(iter(consumer))["value"].tolist() == [cents]


def test_an_interrupt_and_a_deadline(client: granary.Client, far: granary.Client, link: Link) -> None:
    sums = far.ring("sums")
    sums.tell([11], [100])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts with it ignored
    with unanswered(link, lambda: total(client, 11) == 2, lambda: signal.raise_signal(signal.SIGINT)):
        with pytest.raises(KeyboardInterrupt) as interrupt:
            sums.ask([11], [100])
    assert "the next 1 may have" in interrupt.value.__notes__[0]
    with pytest.raises(granary.OutcomeUnknown) as unknown:
        sums.ask([12], [100], timeout=0.1)
    assert isinstance(unknown.value, TimeoutError)
    link.cut()
    assert sums.ask([11], [100]).tolist() == [3]


def test_a_batch_that_fails_part_way(far: granary.Client, link: Link, monkeypatch: pytest.MonkeyPatch) -> None:
    sums = far.ring("sums")
    send = sums._producer.send
    monkeypatch.setattr(_ring, "PART_MESSAGES", 2)

    def send_one(method: str, batch: dict[str, object], deadline: float) -> object:
        answer = send(method, batch, deadline)
        link.deafen()
        monkeypatch.setattr(sums._producer, "send", lambda method, batch, _: send(method, batch, 0))
        return answer

    monkeypatch.setattr(sums._producer, "send", send_one)
    with pytest.raises(granary.OutcomeUnknown) as caught:
        sums.ask([13] * 5, [100, 0, 100, 100, 100])
    error = caught.value
    assert (error.done, error.sent) == (2, 4)
    np.testing.assert_equal([error.replies, error.failed], [[1, 0], [1]])


def test_a_killed_node_with_certificates(tmp_path: Path) -> None:
    command("certs", "--dir", tmp_path, "--node=a", "--node=b", "--client=me")
    command("certs", "--dir", tmp_path / "other", "--client=me")
    certs = tmp_path / "clients" / "me"
    with contextlib.ExitStack() as stack:
        stack.callback((a := Node(tmp_path, "a", "--certs", tmp_path / "nodes" / "a")).kill)
        stack.callback((b := Node(tmp_path, "b", "--certs", tmp_path / "nodes" / "b")).kill)
        for wrong in (None, tmp_path / "other" / "clients" / "me"):
            with pytest.raises(granary.Unavailable, match="certs"):
                granary.connect(a.address, certs=wrong)
        a.start_ring("Sum", "sums", "--uint64-keys", "--certs", certs)
        stack.callback((link := Link(b)).close)
        near = stack.enter_context(granary.connect(a.address, certs=certs, timeout=PATIENCE))
        far = stack.enter_context(granary.connect(link.address, a.address, certs=certs, timeout=PATIENCE))
        plain, idle, named = far.ring("sums"), far.ring("sums", handler="Sum"), far.ring("sums", producer="loader")
        keys = np.arange(100, 132)
        plain.tell([1], [100])
        idle.tell([2], [100])
        named.tell(keys, [100] * 32, positions=keys)

        def kill() -> None:
            b.kill()
            link.close()

        def have_run() -> bool:
            return total(near, 1) == 2 and total(near, 131) == 2

        with unanswered(link, have_run, kill), ThreadPoolExecutor() as pool:
            told = pool.submit(named.tell, keys, [100] * 32, positions=keys + 32)
            with pytest.raises(granary.OutcomeUnknown, match="the next 1 may have"):
                plain.ask([1], [100])
            told.result()
        assert plain.ask([1], [100]).tolist() == [3] and idle.ask([2], [100]).tolist() == [2]
        named.tell(keys, [100] * 32, positions=keys + 32)
        assert named.position() == 164 and {total(near, key) for key in keys.tolist()} == {2}


def test_a_reset_at_the_deadline_is_no_lost_connection() -> None:
    reset = SimpleNamespace(code=lambda: grpc.StatusCode.CANCELLED, details=lambda: "RST_STREAM", trailing_metadata=tuple)
    assert isinstance(_connection.Failure(reset, "a", 0).error(), granary.DeadlineExceeded)
    assert isinstance(_connection.Failure(reset, "a", 5).error(), granary.Unavailable)
