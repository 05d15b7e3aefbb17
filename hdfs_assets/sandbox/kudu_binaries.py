"""Apache's own build of Kudu for tests, unpacked once for each user."""

import os
import platform
import shutil
import tempfile
import zipfile
from pathlib import Path

from hdfs_assets.errors import ConfigError
from hdfs_assets.jars import Jar, resolve

KUDU_BINARY = Jar(
    "org.apache.kudu:kudu-binary:1.18.1:linux-x86_64",
    "0185716d1ae755f8aae09a049e9271c5f7d24ae432a8d9b7cddfb620c17903ff",
)


def kudu_unsupported() -> str | None:
    """Why Kudu's servers can't run on this machine, or None if they can.

    Example:
        with Sandbox(kudu=kudu_unsupported() is None) as box: ...
    """
    system, machine = platform.system(), platform.machine()
    if system == "Linux" and (machine == "x86_64" or emulator()):
        return None
    return f"Kudu's servers are built for Linux x86-64 only, and this is {system} {machine}."


def emulator() -> list[str]:
    """What goes before a Kudu program on the command line: QEMU on Arm, if it is there."""
    qemu = shutil.which("qemu-x86_64") if platform.machine() == "aarch64" else None
    return [qemu] if qemu else []


def unpack() -> Path:
    """The folder with Kudu's `bin` and `lib`."""
    if reason := kudu_unsupported():
        raise ConfigError(f"{reason} Use Sandbox(kudu=False) for HDFS alone.")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hdfs-assets"
    root = cache.absolute() / KUDU_BINARY.file_name.removesuffix(".jar")
    if root.exists():
        return root
    (jar,) = resolve(KUDU_BINARY)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch, zipfile.ZipFile(jar) as archive:
        archive.extractall(scratch)
        unpacked = Path(scratch, root.name)
        for program in (unpacked / "bin").iterdir():
            program.chmod(0o755)
        try:
            unpacked.rename(root)
        except OSError:
            if not root.exists():  # Otherwise another process was quicker.
                raise
    return root
