from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pytest

import granary
from cluster import PATIENCE, Node, command, until


def payments(*cents: int) -> list[dict[str, Any]]:
    return [{"Cents": each, "Slot": 1, "Online": True} for each in cents]


def test_ask_tell_read_and_scan(client: granary.Client) -> None:
    cards = client.ring("cards")
    assert cards.message_dtype.itemsize == 24 and cards.outputs == {"large": np.dtype("i8")}
    assert cards.ask(["a", "é", "a"], payments(1, 2, 3)).tolist() == [1, 2, 4]
    table = pd.DataFrame(payments(10, 20, 30), index=[5, 3, 1]).assign(card=["a", "", "é"])
    for keys in (table["card"], table["card"].astype("category"), table["card"].to_numpy(str)):
        cards.tell(keys, table.drop(columns="card"))
    packed = np.array([(0, 5, False)] * 2, [("Slot", "u1"), ("Cents", ">i2"), ("Online", "?")])
    assert cards.ask([b"\xff"], packed[::2]).tolist() == [5]
    assert cards.ask([], []).shape == (0,)
    assert cards.read("a")["Slots"].tolist() == [0, 5] and cards.read("\udcff")["Cents"] == 5
    with pytest.raises(granary.NotFound, match="nobody"):
        cards.read("nobody")
    scanned = pd.DataFrame(cards.scan()).set_index("key").loc[["a", "é", "", "\udcff"]]
    assert list(scanned) == ["Count", "Cents", "Slots", "Last.Online"]
    assert scanned["Cents"].tolist() == [34, 92, 60, 5] and scanned["Slots"]["é"].tolist() == [0, 4]


@pytest.mark.parametrize(
    ("ring", "keys", "messages", "message"),
    [
        ("cards", "ab", payments(1, 2), "must be a list"),
        ("cards", [1], payments(1), r"are strings, and keys\[0\] is 1"),
        ("cards", pd.Series(["x", None]), payments(1, 2), r"keys\[1\] is nan"),
        ("cards", ["x", "é" * 128], payments(1, 2), r"keys\[1\] has 256 bytes"),
        ("cards", ["x", "\ud800"], payments(1, 2), "surrogate"),
        ("cards", ["x"], payments(1, 2), "1 keys"),
        ("cards", ["x"], [{"Cents": 1}], "has the fields"),
        ("sums", [1, -1], [1, 1], r"keys\[1\] is -1"),
        ("sums", ["1"], [1], "takes uint64"),
        ("sums", np.array([2.0**60]), [1], "rounded"),
        ("sums", [1], np.array([2**31]), "int32 cannot hold"),
        ("sums", [1], 1, "one for each"),
    ],
)
def test_a_bad_batch_sends_nothing(client: granary.Client, ring: str, keys: Any, messages: Any, message: str) -> None:
    with pytest.raises(granary.InvalidArgument, match=message):
        client.ring(ring).ask(keys, messages)
    assert not {"x", 1} & set(client.ring(ring).scan()["key"])


def test_a_batch_above_the_nodes_limit_with_faults(client: granary.Client) -> None:
    count, actors = (1 << 20) + 7, 70_000
    keys, messages = np.arange(count) % actors + 2**62, np.full(count, 100)
    messages[::5000] = 0
    with pytest.raises(granary.RingFaults, match="210 of 1048583.*rings.go:34") as caught:
        client.ring("sums").ask(keys, messages)
    want = pd.Series(messages // 100).groupby(keys).cumsum() * (messages // 100)
    error = caught.value
    assert (error.replies == want).all() and error.failed.tolist() == list(range(0, count, 5000))
    assert len(error.faults) == 100 and error.faults[99][:2] == (495_000, 2**62 + 5000)
    pages = list(client.ring("sums").pages())
    assert len(pages) > 1 and sum(page["state"][page["key"] >= 2**62].sum() for page in pages) == count - 210


def test_threads_share_a_ring(client: granary.Client) -> None:
    sums = client.ring("sums")
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: sums.ask([2], [100])[0], range(64))) == list(range(1, 65))


def test_a_consumer(client: granary.Client) -> None:
    cards = client.ring("cards")

    def heard(consumer: granary.Consumer) -> list[int]:
        table = consumer.poll(PATIENCE)
        assert table is not None and table["key"].tolist() == ["rich"]
        return list(table["value"])

    with pytest.raises(KeyError), cards.consume("large", "pager") as pager:
        assert pager.poll(0) is None
        cards.tell(["rich"], payments(1001))
        assert heard(pager) == [1001]
        cards.tell(["rich"], payments(1002))
        assert heard(pager) == [1002]
        raise KeyError
    with cards.consume("large", "pager") as pager:
        assert heard(pager) == [1002]
    cards.tell(["rich"], payments(1003))
    earlier = cards.consume("large", "pager")
    assert heard(earlier) == [1003]
    cards.tell(["rich"], payments(1004))
    with cards.consume("large", "pager", cursor=earlier.cursor) as pager:
        with pytest.raises(granary.FailedPrecondition):
            earlier.commit()
        assert next(iter(pager))["value"].tolist() == [1004]
    cards.delete_consumer("large", "pager")
    with pytest.raises(granary.InvalidArgument, match='it has \\["large"\\]'):
        cards.consume("small", "pager")


def test_a_gap_is_raised_before_its_table(client: granary.Client, node: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    node.start_ring("Pay", "gaps")
    ring = client.ring("gaps")
    with ring.consume("large", "gaps") as consumer:
        exchange = consumer._exchange

        def with_gap(request: dict[str, Any]) -> Any:
            page = exchange(request)
            page.missed = 3 if page.values else 0
            return page

        monkeypatch.setattr(consumer, "_exchange", with_gap)
        before = consumer.cursor
        ring.tell(["a"], payments(1001))
        with pytest.raises(granary.Missed) as gap:
            consumer.poll(PATIENCE)
        consumer.commit()
        assert gap.value.count == 3 and consumer.cursor == before
        assert consumer.poll(0) is not None and consumer.cursor != before


def test_several_handlers_under_event_time(client: granary.Client, node: Node) -> None:
    node.start_ring("Deposit", "accounts", "--time=record", "--lateness=10s")
    accounts, start = client.ring("accounts"), np.datetime64("2026-01-01T00:00:00")
    messages = [{"Deposit": 2}, {"Deposit": 1}, {"Deposit": 7}, {"Shut": {}}, {"Deposit": 9}]
    accounts.tell(list("aabbc"), messages, times=start + np.array([2, 1, 1, 2, -60], "timedelta64[s]"))
    accounts.advance_time(start + np.timedelta64(1, "h"))
    with accounts.consume("(late)", "clerk") as clerk:
        assert next(iter(clerk))["Message.Deposit"].tolist() == [9]
    assert {name: list(column) for name, column in accounts.scan().items()} == {"key": ["a"], "state": [12]}
    with pytest.raises(granary.InvalidArgument, match="one of the handlers"):
        accounts.tell(["a"], [{"Withdraw": 1}])
    with pytest.raises(granary.InvalidArgument, match="wall clock"):
        client.ring("sums").advance_time(start)


def test_a_ring_that_is_made_anew(client: granary.Client, node: Node) -> None:
    with pytest.raises(granary.NotFound, match="fickle"):
        client.ring("fickle")
    node.start_ring("Sum", "fickle", "--uint64-keys")
    old = client.ring("fickle")
    assert old.ask([1], [1]).tolist() == [100] and client.ring("fickle") is old
    command("ring", "delete", "fickle", "--addr", node.address)
    node.start_ring("Pay", "fickle")
    with pytest.raises(granary.FailedPrecondition, match="other types"):
        until(lambda: old.read(1) != 100)  # a node may take a second to hear of the deletion
    assert client.ring("fickle").ask(["a"], payments(5)).tolist() == [5]
