"""Finds Java, and jars that are pinned by checksum."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hdfs_assets.errors import ConfigError, UnavailableError

_OLDEST_JAVA = 17
_INSTALL_JAVA = (
    f"Install Java {_OLDEST_JAVA} (`apt install openjdk-{_OLDEST_JAVA}-jre-headless` or "
    f"`brew install openjdk@{_OLDEST_JAVA}`), or point JAVA_HOME at it."
)


@dataclass(frozen=True)
class Jar:
    """A Maven artifact, `group:artifact:version[:classifier]`, and the SHA-256 of its bytes.

    Example:
        Jar("com.stumbleupon:async:1.4.1", "118bce25...").file_name  # "async-1.4.1.jar"
    """

    coordinates: str
    sha256: str

    @property
    def file_name(self) -> str:
        """The name that Maven gives the file."""
        return "-".join(self.coordinates.split(":")[1:]) + ".jar"

    @property
    def repository_path(self) -> Path:
        """Where the file is inside a Maven repository."""
        group, artifact, version = self.coordinates.split(":")[:3]
        return Path(*group.split("."), artifact, version, self.file_name)


SLF4J_API = Jar(
    "org.slf4j:slf4j-api:1.7.36",
    "d3ef575e3e4979678dc01bf1dcce51021493b4d11fb7f1be8ad982877c16a1c0",
)
KUDU_CLIENT = (
    Jar(
        "org.apache.kudu:kudu-client:1.18.1",
        "b965a5b14b761683ca9c5312b8a40e48e50dec42c837d828b78ae0a58b2a518e",
    ),
    Jar(
        "com.stumbleupon:async:1.4.1",
        "118bce251e41b829459eb5a14124bd9edbc42ff554514c048395cc3c6830c73a",
    ),
    SLF4J_API,
    # Without a binding, slf4j prints a warning in every process.
    Jar(
        "org.slf4j:slf4j-nop:1.7.36",
        "c214958b07816cb4412b30c7bdbd4308ffdc6ba2a83767b8f3a9229cbd9274d6",
    ),
)


def resolve(*jars: Jar) -> list[Path]:
    """The files of these jars, each checked against its checksum.

    They come from the flat folder `HDFS_ASSETS_JARS` if that is set, and otherwise from Maven's
    local cache, which is filled from `HDFS_ASSETS_MAVEN_URL` or Maven Central.

    Example:
        classpath = resolve(*KUDU_CLIENT)
    """
    if folder := os.environ.get("HDFS_ASSETS_JARS"):
        return [_from_folder(jar, Path(folder)) for jar in jars]
    cache = Path(os.environ.get("M2_REPO") or Path.home() / ".m2" / "repository")
    return [_from_cache(jar, cache) for jar in jars]


def java_home() -> Path:
    """The Java to use: `JAVA_HOME`, or else the one on `PATH`. It must be 17 or newer.

    Example:
        subprocess.run([java_home() / "bin" / "java", "-version"])
    """
    if named := os.environ.get("JAVA_HOME"):
        java = shutil.which("java", path=Path(named, "bin"))
        if not java:
            raise ConfigError(f"JAVA_HOME is {named}, which has no bin/java. {_INSTALL_JAVA}")
    elif not (java := shutil.which("java")):
        raise ConfigError(f"Java was not found. {_INSTALL_JAVA}")
    home, version = _describe_java(Path(java).resolve())
    if version < _OLDEST_JAVA:
        raise ConfigError(f"Java {version} in {home} is too old. {_INSTALL_JAVA}")
    return home


def _describe_java(java: Path) -> tuple[Path, int]:
    home = java.parent.parent
    release = home / "release"
    text = release.read_text(errors="replace") if release.is_file() else ""
    if version := re.search(r'^JAVA_VERSION="(?:1\.)?(\d+)', text, re.MULTILINE):
        return home, int(version[1])
    # The `java` of macOS and of version managers is a launcher outside the real home.
    command = [str(java), "-XshowSettings:properties", "-version"]
    text = subprocess.run(command, capture_output=True, errors="replace").stderr
    real_home = re.search(r"java\.home = (.+)", text)
    version = re.search(r"java\.version = (?:1\.)?(\d+)", text)
    if not (real_home and version):
        raise ConfigError(f"{java} is not a working Java. {_INSTALL_JAVA}")
    return Path(real_home[1]), int(version[1])


def _from_folder(jar: Jar, folder: Path) -> Path:
    path = folder.absolute() / jar.file_name
    if not path.is_file():
        raise ConfigError(
            f"HDFS_ASSETS_JARS is {folder}, which has no {jar.file_name}. "
            f"Copy {jar.coordinates} there from a Maven repository."
        )
    _check(jar, path, str(path), "Replace it with the original.")
    return path


def _from_cache(jar: Jar, cache: Path) -> Path:
    path = cache.absolute() / jar.repository_path
    try:
        if not path.exists():
            _download(jar, path)
        _check(jar, path, str(path), "Delete it, and it will be downloaded again.")
    except OSError as error:
        raise ConfigError(
            f"Could not keep {jar.file_name} in {cache}: {error.strerror}. Set M2_REPO to a "
            "folder that you can write, or HDFS_ASSETS_JARS to one that holds the jars."
        ) from error
    return path


def _check(jar: Jar, path: Path, origin: str, advice: str) -> None:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != jar.sha256:
        raise ConfigError(
            f"Refused {origin}: its SHA-256 is {found}, but that of {jar.coordinates} "
            f"is {jar.sha256}. {advice}"
        )


def _download(jar: Jar, path: Path) -> None:
    # Imported here because every export passes through this module, and few of them download.
    from jgo.constants import MAVEN_CENTRAL_URL
    from jgo.maven import MavenContext

    url = (os.environ.get("HDFS_ASSETS_MAVEN_URL") or MAVEN_CENTRAL_URL).rstrip("/")
    origin = f"{jar.file_name} from {re.sub(r'(?s)^([a-z]+://)?.*@', lambda m: m[1] or '', url)}"
    logging.getLogger("jgo").setLevel(logging.INFO)  # Its debug lines show the URL's password.
    group, artifact, version, *classifier = jar.coordinates.split(":")
    path.parent.mkdir(parents=True, exist_ok=True)
    # jgo writes straight to the final name, so it gets a scratch cache and we move the result.
    with tempfile.TemporaryDirectory(prefix=".download-", dir=path.parent) as scratch:
        maven = MavenContext(repo_cache=Path(scratch), remote_repos={"remote": url}, timeout=30)
        component = maven.project(group, artifact).at_version(version)
        try:
            fetched = component.artifact(classifier="".join(classifier)).resolve()
        except RuntimeError:
            reason = "the server doesn't have it, or refused the login"
        except (OSError, ValueError) as error:
            reason = type(error).__name__
        else:
            _check(jar, fetched, origin, "Check that repository.")
            fetched.replace(path)
            return
    # Raised outside the handlers: the library's own error quotes the URL with its password.
    raise UnavailableError(
        f"Could not download {origin} ({reason}). Set HDFS_ASSETS_MAVEN_URL to a Maven mirror "
        "that you can reach, or HDFS_ASSETS_JARS to a folder that holds the jars."
    )
