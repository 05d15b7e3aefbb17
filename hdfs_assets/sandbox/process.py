"""Child processes that can't outlive this one."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from hdfs_assets.errors import HdfsAssetsError

Command = Sequence[str | Path]

# The shell leaves a watcher on a pipe that only we hold, and then becomes the program. However
# we end, even by SIGKILL, the pipe closes and the watcher kills the program's process group.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'


class SandboxError(HdfsAssetsError):
    """A server or tool of the sandbox failed. The message ends with what it last printed."""


class Child:
    """A running program, in a process group and an environment of its own."""

    def __init__(
        self,
        command: Command,
        env: Mapping[str, str],
        cwd: Path | None = None,
        output: int | IO[bytes] = subprocess.PIPE,
    ) -> None:
        watched, held = os.pipe()
        self._tether = os.fdopen(held, "wb")
        try:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sandbox", *command],
                # The caller's HADOOP_*, KRB5* and proxy settings belong to other clusters.
                env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C.UTF-8", **env},
                cwd=cwd,
                stdin=watched,
                stdout=output,
                stderr=output,
                errors="replace",
                start_new_session=True,
            )
        finally:
            os.close(watched)

    def kill(self) -> None:
        """End the program and its watcher, and wait until the program is gone."""
        with suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for zombies.
            os.killpg(self.process.pid, signal.SIGKILL)
        self._tether.close()
        self.process.communicate()


def run(
    name: str,
    command: Command,
    env: Mapping[str, str],
    cwd: Path | None = None,
    timeout: float = 120,
) -> str:
    """Run a tool to its end, and return its standard output."""
    child = Child(command, env, cwd)
    try:
        out, err = child.process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise SandboxError(f"{name} did not finish in {timeout:g} s.") from None
    finally:
        child.kill()
    if code := child.process.returncode:
        raise SandboxError(f"{name} failed with exit code {code}:\n{tail(out + err)}")
    return str(out)


def tail(text: str) -> str:
    """The last lines of a log, without the stack frames that would crowd out the cause."""
    lines = [line[:400] for line in text.splitlines() if not line.startswith(("\tat ", "\t... "))]
    return "\n".join(lines[-20:])
