"""Hadoop's key management server, which encryption zones need."""

from importlib.resources import files
from urllib.parse import quote

from hdfs_assets.jars import Jar, resolve
from hdfs_assets.sandbox.folder import LOOPBACK, Folder
from hdfs_assets.sandbox.hadoop import QUICK_START, java, write_xml
from hdfs_assets.sandbox.kdc import Kdc, service_principal
from hdfs_assets.sandbox.server import Server

_LOG4J = """\
log4j.rootLogger=INFO, console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


def kms_jars() -> list[Jar]:
    """The KMS isn't in Hadoop's shaded jars, so it has a class path of its own."""
    lines = files("hdfs_assets.sandbox").joinpath("kms_jars.txt").read_text().splitlines()
    return [Jar(*line.split()) for line in lines if not line.startswith("#")]


def kms_server(folder: Folder, kdc: Kdc | None) -> Server:
    """A KMS where every user may use every key. With Kerberos they must log in first."""
    jars = resolve(*kms_jars())
    home, port = folder.home("kms"), folder.port("kms")
    settings: dict[str, str | int] = {
        "hadoop.kms.key.provider.uri": f"jceks://file@{quote(str(home))}/keys.jceks",
        "hadoop.kms.http.host": LOOPBACK,
        "hadoop.kms.http.port": port,
        "hadoop.kms.authentication.type": "kerberos" if kdc else "simple",
    }
    if kdc:
        settings |= {
            "hadoop.kms.authentication.kerberos.keytab": kdc.service_keytab,
            "hadoop.kms.authentication.kerberos.principal": service_principal("HTTP"),
            "hadoop.kms.authentication.kerberos.name.rules": "DEFAULT",
        }
    write_xml(home / "kms-site.xml", settings)
    write_xml(home / "core-site.xml", {})
    uses = ("MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ")
    write_xml(home / "kms-acls.xml", {f"default.key.acl.{use}": "*" for use in uses})
    (home / "log4j.properties").write_text(_LOG4J)
    command = [
        *java([home, *jars], home, kdc),
        QUICK_START,
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        f"-Dkms.config.dir={home}",
        f"-Dkms.log.dir={home}",
        "-Dlog4j.configuration=log4j.properties",
        "org.apache.hadoop.crypto.key.kms.server.KMSWebServer",
    ]
    return Server("The KMS", home, [port], command, {}, _is_ready)


def _is_ready(server: Server) -> bool:
    # The port opens before the application is loaded, and any request needs a login.
    return "Started ServerConnector" in server.log.read_text(errors="replace")
