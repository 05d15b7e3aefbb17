"""Reaching a NameNode, with a time limit on every call and errors that say what to do."""

import http.client
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hdfs_native import Client, TrashNotEnabledError

from hdfs_assets import errors
from hdfs_assets.fs import hadoop_conf
from hdfs_assets.kerberos import HOW_TO_LOG_IN, check_keytab
from hdfs_assets.partitions.filters import names_of
from hdfs_assets.threads import background

T = TypeVar("T")

DEFAULT_PORT = 8020
_PROBE_SECONDS = 10

# hdfs-native raises RuntimeError for nearly everything, with the Java class in its text.
_KNOWN: list[tuple[str, type[Exception], str]] = [
    ("SafeModeException", errors.SafeModeError, "Try again when it has left safe mode."),
    (
        "QuotaExceededException",
        errors.QuotaError,
        "Free space or have the quota raised; an open file reserves a whole block.",
    ),
    ("GSSAPI|SASL|SIMPLE authentication|Sasl", errors.AccessError, HOW_TO_LOG_IN),
    (
        "AccessControlException|AuthorizationException",
        errors.AccessError,
        "Ask for access, or connect as another user.",
    ),
    ("moved (from|into) (an )?encryption zone", errors.ZoneError, "Stay inside one zone."),
    (
        "KMS|kms|key provider",
        errors.ZoneError,
        "Check the KMS and hadoop.security.key.provider.path.",
    ),
    (
        "is not empty|must both be directories|ParentNotDirectory|not a directory",
        FileExistsError,
        "",
    ),
    ("InvalidPath|PathComponentTooLong", errors.ConfigError, "Choose another name."),
    (
        "StandbyException",
        errors.UnavailableError,
        "It is a standby NameNode. Name the name service, or list all namenodes.",
    ),
]


@dataclass(frozen=True)
class HdfsConnection:
    """How to reach HDFS, beyond its address. By default all comes from HADOOP_CONF_DIR.

    Example:
        HdfsConnection(namenodes="nn1:8020,nn2:8020", principal="etl@CORP", keytab="etl.keytab")
    """

    namenodes: str | Sequence[str] = ()
    conf_dir: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    principal: str | None = None
    keytab: str | None = None
    timeout_s: float = 60


class Session:
    """One process's client for one cluster."""

    def __init__(self, authority: str, connection: HdfsConnection) -> None:
        check_keytab(connection.principal, connection.keytab)
        self.connection = connection
        self.settings = hadoop_conf.read_settings(connection.conf_dir) | dict(connection.settings)
        self.umask = hadoop_conf.umask(self.settings)
        self.address = self._address(authority)
        self._probe()
        self.client = self._client({})

    def _address(self, authority: str) -> str:
        authority = authority or self.settings.get("fs.defaultFS", "").removeprefix("hdfs://")
        host, port = re.fullmatch(r"(.*?)(?::(\d+))?/?", authority).groups()  # type: ignore[union-attr]
        if not host or "/" in host:
            raise errors.ConfigError(
                "No NameNode is named. Write hdfs://host:8020/path, or set HADOOP_CONF_DIR to a "
                "folder whose core-site.xml has an hdfs:// fs.defaultFS."
            )
        if namenodes := names_of(self.connection.namenodes):
            ids = [f"nn{index}" for index in range(len(namenodes))]
            self.settings[f"dfs.ha.namenodes.{host}"] = ",".join(ids)
            for name, node in zip(ids, namenodes, strict=True):
                with_port = node if re.search(r":\d+$", node) else f"{node}:{DEFAULT_PORT}"
                self.settings[f"dfs.namenode.rpc-address.{host}.{name}"] = with_port
        # With a port, hdfs-native takes a name service for a host and never fails over.
        is_service = f"dfs.ha.namenodes.{host}" in self.settings
        return host if is_service else f"{host}:{port or DEFAULT_PORT}"

    @property
    def namenodes(self) -> list[str]:
        ids = names_of(self.settings.get(f"dfs.ha.namenodes.{self.address}"))
        keys = [f"dfs.namenode.rpc-address.{self.address}.{name}" for name in ids]
        return [self.settings.get(key, key) for key in keys] or [self.address]

    def _client(self, overrides: dict[str, str]) -> Client:
        return self.call(
            "connect",
            lambda: Client(
                f"hdfs://{self.address}",
                self.settings | overrides,
                os.devnull,  # the settings are read already
                kerberos_principal=self.connection.principal,
                kerberos_keytab=self.connection.keytab,
            ),
        )

    def _probe(self) -> None:
        """Fail in seconds on a wrong address, where the client's retries take three minutes."""
        attempts = 1 if len(self.namenodes) == 1 else 2 * len(self.namenodes)
        client = self._client({"dfs.client.failover.max.attempts": str(attempts)})
        seconds = min(_PROBE_SECONDS, self.connection.timeout_s)
        try:
            self.call("connect", client.get_file_info, "/", seconds=seconds)
        except errors.UnavailableError as error:
            if "standby" in str(error):
                raise
            if web := next(filter(_speaks_http, self.namenodes), None):
                raise errors.ConfigError(
                    f"{web} is a web port. Use the NameNode's RPC port, usually {DEFAULT_PORT}."
                ) from None
            raise errors.UnavailableError(
                f"No NameNode answered at {', '.join(self.namenodes)}. Check the host and port "
                f"(the RPC port is usually {DEFAULT_PORT}), or HADOOP_CONF_DIR for a name service."
            ) from error

    def call(self, what: str, call: Callable[..., T], *args: Any, seconds: float = 0) -> T:
        """hdfs-native has no timeouts and ignores Ctrl-C, so its calls run on another thread."""
        return self.wait(what, background(call, *args).result, seconds)

    def wait(self, what: str, result: Callable[[float], T], seconds: float = 0) -> T:
        seconds = seconds or self.connection.timeout_s
        try:
            return result(seconds)
        except (FileNotFoundError, FileExistsError, TrashNotEnabledError):
            raise
        except TimeoutError:
            raise errors.UnavailableError(
                f"HDFS at {self.address} did not answer in {seconds:g} s when asked to {what}. "
                "Check the NameNode and DataNodes, then try again."
            ) from None
        except (RuntimeError, OSError) as error:
            raise self._translated(what, str(error)) from None

    def _translated(self, what: str, text: str) -> Exception:
        text = re.split(r"\\n\\tat |\n\tat ", text)[0]  # without Java's stack
        said = re.sub(r'^\w+\("[\w.$]+", "', "", text).replace("\\n", " ").rstrip('"). ')
        kind, advice = next(
            ((kind, advice) for pattern, kind, advice in _KNOWN if re.search(pattern, text)),
            (errors.UnavailableError, "Check the NameNode and DataNodes, then try again."),
        )
        return kind(f"HDFS at {self.address} could not {what}: {said}. {advice}".strip())


def _speaks_http(address: str) -> bool:
    """An RPC port answers HTTP too, with a 404 that says what it is."""
    try:
        web = http.client.HTTPConnection(address, timeout=1)
        web.request("GET", "/")
        return web.getresponse().status != http.HTTPStatus.NOT_FOUND
    except (OSError, http.client.HTTPException):
        return False


_sessions: dict[tuple[Any, ...], Session] = {}


def session_for(authority: str, connection: HdfsConnection) -> Session:
    # A client inherited through fork hangs, and these variables decide who connects to what.
    names = ("HADOOP_CONF_DIR", "HADOOP_USER_NAME", "HADOOP_TOKEN_FILE_LOCATION", "KRB5CCNAME")
    settings = tuple(connection.settings.items())
    key = (os.getpid(), authority, repr(connection), settings, *map(os.environ.get, names))
    if key not in _sessions:
        _sessions[key] = Session(authority, connection)
    return _sessions[key]
