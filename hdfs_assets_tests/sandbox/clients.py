"""Independent clients and observers for the sandbox's tests."""

import ipaddress
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

SHELL = "org.apache.hadoop.fs.FsShell"

_NATIVE = """
import sys
from hdfs_native import Client
url, path, text, *login = sys.argv[1:]
client = Client(url, **dict(zip(["kerberos_principal", "kerberos_keytab"], login)))
with client.create(path) as file:
    file.write(text.encode())
print(client.read(path).read().decode(), client.get_file_info(path).owner)
"""


def python(box, *args, env=None):
    return subprocess.run(
        [sys.executable, *map(str, args)],
        env={**os.environ, **box.env, **(env or {})},
        capture_output=True,
        text=True,
        timeout=120,
    )


def java_kudu(box, table, rows, *login, env=None):
    program = Path(__file__).with_name("java_client.py")
    return python(box, program, box.masters, table, rows, *login, env=env)


def kudu_keys(box, table, rows, *login, env=None):
    """Upsert keys below `rows` through the Java client, and return what a scan then finds."""
    result = java_kudu(box, table, rows, *login, env=env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def native_hdfs(box, path, text, *login, env=None):
    """Write a file with hdfs-native in a fresh process, which prints its content and owner."""
    return python(box, "-c", _NATIVE, box.hdfs_url, path, text, *login, env=env)


def assert_on_loopback(box):
    for server in box.servers:
        sockets = psutil.Process(server.pid).net_connections("inet")
        assert set(server.ports) <= {each.laddr.port for each in sockets}
        for each in sockets:
            for end in filter(None, (each.laddr, each.raddr)):
                assert ipaddress.ip_address(end.ip).is_loopback, (server.name, each)


def assert_kudu_calls_no_cloud(box):
    for server in box.kudu.servers:
        role = "master" if server in box.kudu.master_servers else "tserver"
        listing = box.kudu.run(role, "get_flags", server.address, "--all_flags")
        rows = [[cell.strip() for cell in line.split("|")] for line in listing.splitlines()]
        flags = {row[0]: row[1] for row in rows if len(row) > 1}
        urls = [v for k, v in flags.items() if k.startswith("cloud_") and k.endswith("_url")]
        assert urls == ["file:///dev/null/none"] * 4
        assert flags["time_source"] == "system_unsync"
