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
    """A proxy. While it is `deaf`, what the node sends is lost."""

    def __init__(self, node: Node) -> None:
        self.deaf, self.lost = False, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, args=[int(node.address.split(":")[1])], daemon=True).start()

    def _serve(self, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                self._sockets.append(far := socket.create_connection(("127.0.0.1", port)))
                for args in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._carry, args=args, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket, down: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if down and self.deaf:
                    self.lost += len(data)
                else:
                    sink.sendall(data)

    def cut(self) -> None:
        """Ends the connections. New ones work."""
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_WR)
        self.deaf, self.lost = False, 0
        for each in sockets:
            _end(each)

    def close(self) -> None:
        _end(self._listener)
        self.cut()


def _end(each: socket.socket) -> None:
    with each, contextlib.suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)
