import math

import numpy as np
import pytest

import granary


def test_calls(client: granary.Client) -> None:
    client.tell("account", "a", "Deposit", {"Amount": np.int64(2**53)})
    for _ in range(2):
        assert client.call("account", "a", "Deposit", {"Amount": 1}, idempotency_key="k") == {"Balance": 2**53 + 1}
    assert client.call("account", "b", "Deposit") == {"Balance": 0}


def test_failures(client: granary.Client) -> None:
    with pytest.raises(granary.GrainError, match="overdrawn"):
        client.call("account", "b", "Deposit", {"Amount": -1})
    for request in ({"Amont": 1}, {"Amount": math.nan}, {1}):
        with pytest.raises(granary.InvalidArgument):
            client.call("account", "b", "Deposit", request)
    for kind in ("account", "nothing"):
        with pytest.raises(granary.NotFound):
            client.call(kind, "b", "Withdraw")
    client.close()
    with pytest.raises(granary.FailedPrecondition, match="closed"):
        client.call("account", "b", "Deposit")
