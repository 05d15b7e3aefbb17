"""The JVM that runs Kudu's Java client, and what we take from inside that client."""

import atexit
import ctypes
import os
import threading
from functools import cache
from typing import Any

import jpype
import jpype.config
import jpype.nio

from hdfs_assets import jars
from hdfs_assets.errors import ConfigError

_OPTIONS = (
    # Scan responses die young, so a small nursery keeps the heap small however many rows pass.
    "-XX:+UseSerialGC",
    "-Xmn48m",
    "-Xms160m",  # a smaller heap is shrunk and grown again all the time
    "-Xmx2g",
    # A response that outgrows a chunk of Netty's pool gets fresh memory each time. So chunks have
    # 16 MB, and the connections to all tablet servers share them.
    "-Dorg.apache.kudu.shaded.io.netty.allocator.maxOrder=11",
    "-Dorg.apache.kudu.shaded.io.netty.allocator.numDirectArenas=1",
    # The optimizing compiler is needed for TLS, but would spend a second on lukewarm code.
    "-XX:Tier4InvocationThreshold=50000",
    "-XX:Tier4MinInvocationThreshold=6000",
    "-XX:Tier4CompileThreshold=150000",
    "-XX:Tier4BackEdgeThreshold=400000",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",  # the only jars are pinned by checksum
    "-Xrs",  # signals are Python's
    "-XX:-UsePerfData",
)
_starting = threading.Lock()
_started_in: int | None = None


def start() -> None:
    global _started_in
    with _starting:
        if _started_in not in (None, os.getpid()):
            raise ConfigError(
                "This process was forked from one that had opened Kudu, and a JVM doesn't survive "
                "a fork. Start processes with the spawn method."
            )
        if _started_in:
            return
        classpath = [str(path) for path in jars.resolve(*jars.KUDU_CLIENT)]
        if jpype.isJVMStarted():
            for path in classpath:
                jpype.addClassPath(path)
        else:
            library = next(jars.java_home().glob("lib/server/libjvm.*"), None)
            krb5 = os.environ.get("KRB5_CONFIG")
            options = [*_OPTIONS, *([f"-Djava.security.krb5.conf={krb5}"] if krb5 else [])]
            jpype.startJVM(*options, jvmpath=library, classpath=classpath, interrupt=False)
            _unlink_collectors()
            _exit_quickly()
            if threading.current_thread() is not threading.main_thread():
                # Java would wait for this thread at exit. Its next call attaches it as a daemon.
                jpype.JClass("java.lang.Thread").detach()
        _started_in = os.getpid()


def _unlink_collectors() -> None:
    """JPype answers each Java collection with a full Python one, which holds the GIL for a sixth
    of an export. It learns of them through a sentinel, so give it one that never fires.
    """
    queue = jpype.JClass("org.jpype.ref.JPypeReferenceQueue")
    sentinel = queue.class_.getDeclaredField("sentinel")
    sentinel.setAccessible(True)
    sentinel.set(queue.getInstance(), jpype.JClass("java.lang.ref.PhantomReference")(None, None))


def _exit_quickly() -> None:
    """Destroying a JVM waits 0.3 s for its sockets. Only JPype's reference queue must stop: it
    calls into Python, which aborts the process if Python is shutting down.
    """
    jpype.config.destroy_jvm = False
    queue, process = jpype.JClass("org.jpype.ref.JPypeReferenceQueue").getInstance(), os.getpid()
    atexit.register(lambda: os.getpid() == process and queue.stop())


@cache
def java(name: str) -> Any:
    """A class by its full name, or by its name under org.apache.kudu."""
    start()
    return jpype.JClass(name if name.startswith(("java", "com.")) else f"org.apache.kudu.{name}")


@cache
def private(owner: str, name: str, *parameters: Any) -> Any:
    """A field or method that the pinned client doesn't publish; a method has parameters or ()."""
    kind = java(owner).class_
    try:
        if name.endswith("()") or parameters:
            member = kind.getDeclaredMethod(name.removesuffix("()"), *parameters)
        else:
            member = kind.getDeclaredField(name)
    except jpype.JException:
        raise ConfigError(
            f"The Kudu client in this JVM has no {owner}.{name}. Another version than the pinned "
            "one is on the class path; remove it."
        ) from None
    member.setAccessible(True)
    return member


def window_on(buffer: Any) -> Any:
    """A Java ByteBuffer over an Arrow buffer. Java lets go late, so it must not own the memory."""
    return jpype.nio.convertToDirectBuffer(
        (ctypes.c_byte * buffer.size).from_address(buffer.address)
    )
