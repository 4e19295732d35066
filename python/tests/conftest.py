"""These tests need the command that internal/testing/system/python puts on PATH, and so run through "make test"."""

from collections.abc import Iterator

import pytest

import granary
from cluster import PATIENCE, Node


@pytest.fixture(scope="session")
def node(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    node = Node(tmp_path_factory.mktemp("node"), "a", "--lease=30s")
    try:
        node.start_ring("Pay", "cards")
        node.start_ring("Sum", "sums", "--uint64-keys")
        yield node
    finally:
        node.kill()


@pytest.fixture
def client(node: Node) -> Iterator[granary.Client]:
    with granary.connect(node.address, timeout=PATIENCE) as client:
        yield client
