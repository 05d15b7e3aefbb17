"""One server process that a test can kill, freeze and start again."""

import os
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hdfs_assets.sandbox.folder import LOOPBACK, is_free
from hdfs_assets.sandbox.process import Child, Command, SandboxError, tail

_START_SECONDS = 120
_POLL_SECONDS = 0.05


@dataclass(eq=False)
class Server:
    """A server with fixed ports and its own folder. The first port is the one for clients.

    Example:
        server = box.kudu.tablet_servers[0]
        server.kill()
        server.start()
    """

    name: str
    home: Path
    ports: Sequence[int]
    command: Command = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    is_ready: Callable[["Server"], bool] = field(repr=False, default=lambda _: True)
    _child: Child | None = field(init=False, repr=False, default=None)
    _frozen: bool = field(init=False, repr=False, default=False)

    @property
    def port(self) -> int:
        """The port for clients."""
        return self.ports[0]

    @property
    def address(self) -> str:
        """`127.0.0.1:port`."""
        return f"{LOOPBACK}:{self.port}"

    @property
    def log(self) -> Path:
        """The file with all that the server printed since its last start."""
        return self.home / "server.log"

    @property
    def pid(self) -> int:
        """The process id, which changes with each start."""
        if not self._child:
            raise SandboxError(f"{self.name} is not running. Call its start() first.")
        return self._child.process.pid

    @property
    def running(self) -> bool:
        """Whether the process exists and isn't frozen."""
        return bool(self._child and self._child.process.poll() is None and not self._frozen)

    def start(self) -> None:
        """Start on the same ports and data, or thaw if frozen, and wait until ready."""
        if self._frozen:
            self.thaw()
        try:
            if not self.running:
                self.launch()
            wait_until_ready([self])
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """Crash the server with SIGKILL. What it had acknowledged stays in its folder."""
        if self._child:
            self._child.kill()
        self._child, self._frozen = None, False

    def freeze(self) -> None:
        """Pause the server: its ports stay open, and nothing answers."""
        if not self._frozen:
            os.kill(self.pid, signal.SIGSTOP)
            os.waitpid(self.pid, os.WUNTRACED)  # The signal takes a moment to reach every thread.
            self._frozen = True

    def thaw(self) -> None:
        """Let a frozen server go on."""
        os.kill(self.pid, signal.SIGCONT)
        self._frozen = False

    def launch(self) -> None:
        """Start the process, without waiting for it."""
        self.kill()
        # The servers of a sandbox whose owner was just killed need a moment to go.
        deadline = time.monotonic() + 2
        while taken := [port for port in self.ports if not is_free(port)]:
            if time.monotonic() > deadline:
                raise SandboxError(
                    f"{self.name} needs port {taken[0]}, as on its first start, but another "
                    "program has it. Stop that program, or use a new sandbox folder."
                )
            time.sleep(_POLL_SECONDS)
        self.home.mkdir(parents=True, exist_ok=True)
        with self.log.open("wb") as log:
            self._child = Child(self.command, self.env, self.home, log)

    def listens(self) -> bool:
        """Whether the port for clients takes connections."""
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((LOOPBACK, self.port)) == 0


def wait_until_ready(servers: Sequence[Server]) -> None:
    """Wait for launched servers. One that exits or never gets ready raises with its log."""
    deadline = time.monotonic() + _START_SECONDS
    for awaited in servers:
        while not (awaited.listens() and awaited.is_ready(awaited)):
            for server in servers:
                if not server.running:
                    raise _failure(server, "exited while starting")
            if time.monotonic() > deadline:
                raise _failure(awaited, f"was not ready after {_START_SECONDS} s")
            time.sleep(_POLL_SECONDS)


def _failure(server: Server, what: str) -> SandboxError:
    log = tail(server.log.read_text(errors="replace"))
    return SandboxError(f"{server.name} {what}. The end of {server.log}:\n{log}")
