"""The Kerberos settings that Kudu and HDFS share."""

import os

from hdfs_assets.errors import AccessError, ConfigError

HOW_TO_LOG_IN = "Run kinit, or set principal and keytab."


def check_login(principal: str | None, keytab: str | None) -> None:
    """Refuse half a login, which the clients would replace by the ticket cache's user."""
    if bool(principal) != bool(keytab):
        raise ConfigError("Set both principal and keytab, or neither to use the ticket cache.")


def check_keytab(principal: str | None, keytab: str | None) -> None:
    """For the moment of logging in. Where definitions load, the file needn't be there."""
    check_login(principal, keytab)
    if keytab and not os.access(keytab, os.R_OK):
        raise AccessError(f"The keytab {keytab} can't be read. Check its path and permissions.")
