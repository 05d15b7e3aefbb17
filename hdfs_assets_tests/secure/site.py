"""A secured sandbox as a user meets it, and client processes to run the product in.

A JVM reads its Kerberos settings once, so the product never runs in pytest's own process.
"""

import multiprocessing
import os
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hdfs_assets import HdfsConnection, KuduTable
from hdfs_assets_tests.sandbox.clients import SHELL
from hdfs_assets_tests.support import daily, query

ZONE = "/secure"
TOTALS = "SELECT count(*), count(DISTINCT id), sum(id), sum(amount) FROM t"


def totals(rows):
    ids = rows["id"].to_pylist()
    return [(len(ids), len(ids), sum(ids), sum(rows["amount"].to_pylist()))]


def _enter(env):
    os.environ.update(env)
    for name in [name for name, value in env.items() if not value]:
        del os.environ[name]


@contextmanager
def client(box, **env):
    """A process that runs the functions given to it. An empty value unsets a variable."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _enter, (box.env | env,)) as process:
        process.run = lambda *call, **named: process.submit(*call, **named).result(180)
        yield process


def login(box):
    return {"principal": box.kdc.principal, "keytab": box.kdc.keytab}


def new_source(box, **settings):
    return KuduTable(f"t_{uuid.uuid4().hex}", masters=box.masters, **login(box) | settings)


def new_table(box, path=None, **settings):
    path = path or f"{ZONE}/{uuid.uuid4().hex}"
    connection = HdfsConnection(**login(box))
    return daily(box.hdfs_url + path, **{"connection": connection, "zone": ZONE} | settings)


def read_by_java(box, table, sql=TOTALS):
    """What DuckDB finds in the files that Hadoop's own client fetches."""
    with tempfile.TemporaryDirectory() as copy:
        box.hdfs.run(SHELL, "-get", f"{table.root}/year=*", copy)
        return query(copy, sql)


def blocks(box):
    files = box.hdfs.datanodes[0].home.rglob("blk_*")
    found = []
    for path in files:
        try:
            found.append(path.read_bytes())
        except FileNotFoundError:  # its file was deleted a moment ago
            continue
    return b"".join(found)


@dataclass(frozen=True)
class Gate:
    """Holds a client at a chosen step, so that the test can break a server just then."""

    folder: Path

    def stop(self, note=""):
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
            file.write(note)
        os.replace(file.name, self.folder / "reached")
        self._until(lambda: (self.folder / "open").exists())

    def reached(self, running):
        self._until(lambda: (self.folder / "reached").exists() or running.done())
        assert not running.done(), running.result()
        return (self.folder / "reached").read_text()

    def open(self):
        (self.folder / "open").touch()

    def _until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


def stop_at(gate, owner, method, when):
    """In a client: pass the gate before each call of a method for which `when` holds."""
    original = getattr(owner, method)

    def gated(*args, **named):
        if when(*args):
            gate.stop()
        return original(*args, **named)

    setattr(owner, method, gated)
