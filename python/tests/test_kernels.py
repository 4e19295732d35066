import pickle
from typing import Any

import numpy as np
import pytest

import granary
from cluster import DATA

SOURCE = (DATA / "kernels.go").read_text()


def test_run(client: granary.Client) -> None:
    x, y = np.arange(12).reshape(3, 4)[:, ::2], np.ones((2, 3), ">f8").T
    out = client.run(SOURCE, "Saxpy", 6, a=2, x=x, y=y)
    assert list(out) == ["y"] and out["y"].dtype == np.float32 and out["y"].flags.writeable
    assert out["y"].tolist() == (2 * x + 1).tolist() and (y == 1).all()
    assert client.run(DATA / "kernels.go", "Saxpy", [0], a=0.1, x=[], y=[])["y"].shape == (0,)


def test_slices_above_the_default_limit_of_grpc(client: granary.Client) -> None:
    x = np.arange(1 << 21, dtype=np.float32)
    assert (client.run(SOURCE, "Saxpy", len(x), a=1, x=x, y=x)["y"] == 2 * x).all()
    with pytest.raises(granary.LimitExceeded, match="in parts"):
        client.run(SOURCE, "Saxpy", 1, a=1, x=x, y=np.zeros(1 << 23, np.float32))


def test_gradients_of_structs_and_matrices(client: granary.Client) -> None:
    bodies = [{"ID": 7, "Pos": [1, 2], "Fixed": False}, {"ID": 8, "Pos": [3, 4], "Fixed": True}]
    weights = [{"ID": 1, "Pos": [1, 100], "Fixed": True}] * 2
    args = {"s": {"Step": 0.5, "Bodies": bodies}, "speeds": np.asfortranarray([[10, 20], [30, 40]]), "timeout": 100}
    out, by = client.grad(SOURCE, "Move", 2, args, adjoints={"s": {"Bodies": weights}})
    assert out["s"]["Bodies"]["Pos"].tolist() == [[6, 12], [3, 4]] and out["s"]["Bodies"]["ID"].tolist() == [107, 8]
    assert list(by) == ["s", "speeds"] and by["s"]["Step"] == 2010 and by["speeds"].tolist() == [[0.5, 50], [0, 0]]
    assert by["s"]["Bodies"]["Pos"].tolist() == [[1, 100]] * 2 and not by["s"]["Bodies"]["ID"].any()
    with pytest.raises(granary.InvalidArgument, match="give timeout in the dict"):
        client.run(SOURCE, "Move", 2, s=args["s"], speeds=args["speeds"], timeout=100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.array([0.1])}, r"x\[0\] is 0.1, which float32 cannot hold"),
        ({"x": 1}, "x is a slice"),
        ({"a": [1]}, "a is one value"),
        ({"z": 1}, "no parameter z; it has a, x, y"),
        ({"adjoints": {"y": [1, 1]}}, "the adjoint of y has the shape"),
        ({"adjoints": {"a": 1}}, "only a slice"),
        ({"adjoints": {}}, "needs adjoints"),
    ],
)
def test_bad_arguments(client: granary.Client, change: dict[str, Any], message: str) -> None:
    good: dict[str, Any] = {"a": 1, "x": [1], "y": [1], "adjoints": {"y": [1]}}
    with pytest.raises(granary.InvalidArgument, match=message):
        client.grad(SOURCE, "Saxpy", 1, **(good | change))


def test_failures(client: granary.Client) -> None:
    with pytest.raises(granary.KernelFault) as caught:
        client.run(SOURCE, "Saxpy", 2, a=1, x=[1], y=[1, 2])
    fault = pickle.loads(pickle.dumps(caught.value))
    assert (fault.line, fault.item, fault.kind) == (7, (1, 0, 0), "index")
    with pytest.raises(granary.KernelFault, match=r"\(kernels.go:7\)") as caught:
        client.run(DATA / "kernels.go", "Saxpy", 2, a=1, x=[1], y=[1, 2])
    assert caught.value.file == "kernels.go"
    with pytest.raises(granary.InvalidArgument, match=r"kernel.go:7:\d+.*undefined: b"):
        client.run(SOURCE.replace("a * x", "b * x"), "Saxpy", 1)
    with pytest.raises(granary.InvalidArgument, match="pathlib"):
        client.run("kernels.go", "Saxpy", 1)
    with pytest.raises(granary.FailedPrecondition):
        client.run(SOURCE, "Saxpy", 1, a=1, x=[1], y=[1], device="cuda")
    client.run(SOURCE, "Spin", 0)
    with pytest.raises(granary.DeadlineExceeded):
        client.run(SOURCE, "Spin", 1, timeout=0.1)
