"""Real nodes on loopback, and a connection to one that can be held up and cut."""

import contextlib
import json
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

DATA = Path(__file__).parent / "testdata"
PATIENCE = 120


def command(*args: object) -> None:
    subprocess.run(["granary", *map(str, args)], check=True, timeout=PATIENCE)


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Node:
    """Nodes with one folder are one cluster."""

    def __init__(self, folder: Path, name: str, *flags: object) -> None:
        log = folder / f"{name}.log"
        ports = [f"--{port}=127.0.0.1:0" for port in ("listen", "gossip", "http")]
        args = ["granary", "start", "--name", name, "--data-dir", folder, "--device=cpu", "--log-format=json", *ports]
        with log.open("w") as file:
            self._process = subprocess.Popen(list(map(str, [*args, *flags])), stderr=file)

        def serving() -> list[str]:
            assert self._process.poll() is None, log.read_text()
            return [line for line in log.read_text().splitlines() if '"serving"' in line and line.endswith("}")]

        try:
            until(serving)
        except BaseException:
            self.kill()
            raise
        self.address: str = json.loads(serving()[0])["listen"]

    def start_ring(self, handler: str, name: str, *flags: object) -> None:
        command(
            "ring", "start", DATA / "rings.go", handler, "--name", name, "--addr", self.address, "--shards=4", *flags
        )

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Link:
    """A proxy to a node."""

    def __init__(self, node: Node) -> None:
        self.lost = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._deaf: list[socket.socket] = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._server = threading.Thread(target=self._serve, args=[int(node.address.split(":")[1])], daemon=True)
        self._server.start()

    def _serve(self, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                self._sockets.append(far := socket.create_connection(("127.0.0.1", port)))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if sink in self._deaf:
                    self.lost += len(data)
                else:
                    sink.sendall(data)

    def deafen(self) -> None:
        """Loses what the node sends on the connections that there are now."""
        self._deaf, self.lost = self._sockets[::2], 0

    def cut(self) -> None:
        """Ends those connections. New ones work."""
        for each in list(self._sockets):
            _shut(each)

    def close(self) -> None:
        _shut(self._listener)
        self._server.join()
        self.cut()
        for each in (self._listener, *self._sockets):
            each.close()


def _shut(each: socket.socket) -> None:
    with contextlib.suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)
