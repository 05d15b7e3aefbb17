"""One Java client for each cluster and user, logged in with Kerberos if need be."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jpype

from hdfs_assets.errors import AccessError
from hdfs_assets.kerberos import check_keytab
from hdfs_assets.kudu import jvm
from hdfs_assets.kudu.client import Cluster, translated
from hdfs_assets.kudu.jvm import java


@contextmanager
def calling(cluster: Cluster, table: str, what: str) -> Iterator[None]:
    try:
        yield
    except jpype.JException as error:
        raise translated(str(error.getMessage() or error), cluster, table, what) from None


class Connection:
    """Kudu's client never logs in again from a keytab, so `client` does when half a ticket's
    life has passed. Without a keytab the client reads the ticket cache itself.
    """

    def __init__(self, cluster: Cluster, credentials: bytes | None) -> None:
        self.cluster = cluster
        self._subject = java("javax.security.auth.Subject")()
        self._renewing = threading.Lock()
        self._renew_at = float("inf")
        if cluster.keytab and (credentials is None or os.path.exists(cluster.keytab)):
            self._log_in()
        builder = (
            java("client.KuduClient").KuduClientBuilder(cluster.masters)
            .defaultAdminOperationTimeoutMs(cluster.timeout_ms)
            .defaultOperationTimeoutMs(cluster.timeout_ms)
            .saslProtocolName(cluster.service_name)
            .requireAuthentication(bool(cluster.keytab))
            .disableStatistics()
        )  # fmt: skip
        build = jpype.JProxy("java.security.PrivilegedAction", dict={"run": builder.build})
        self._client = java("javax.security.auth.Subject").doAs(self._subject, build)
        if credentials:
            self._client.importAuthenticationCredentials(credentials)

    @property
    def client(self) -> Any:
        with self._renewing:
            if time.time() >= self._renew_at:
                self._log_in()
        return self._client

    def _log_in(self) -> None:
        principal, keytab = self.cluster.principal, self.cluster.keytab
        check_keytab(principal, keytab)
        fresh = java("javax.security.auth.Subject")()
        module = java("com.sun.security.auth.module.Krb5LoginModule")()
        options = {"principal": principal, "keyTab": keytab}
        options |= dict.fromkeys(("useKeyTab", "doNotPrompt", "refreshKrb5Config"), "true")
        try:
            module.initialize(fresh, None, java("java.util.HashMap")(), options)
            module.login()
            module.commit()
        except jpype.JException as error:
            raise AccessError(
                f"Kerberos refused {principal} with the keytab {keytab}: {error.getMessage()}. "
                "Check the two with `kinit -kt`, and KRB5_CONFIG."
            ) from None
        [ticket] = fresh.getPrivateCredentials()
        self._subject.getPrincipals().addAll(fresh.getPrincipals())
        self._subject.getPrivateCredentials().add(ticket)
        self._subject.getPrivateCredentials().retainAll([ticket])
        self._renew_at = (time.time() + ticket.getEndTime().getTime() / 1000) / 2


_connecting = threading.Lock()


def connect(cluster: Cluster, credentials: bytes | None = None) -> Connection:
    """`credentials` are another process's, exported for this one."""
    jvm.start()
    with _connecting:
        return _connect(cluster, credentials)


_connect = cache(Connection)
