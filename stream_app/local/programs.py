"""Redis, Java and Kafka: taken from PATH, or installed once into the user's cache."""

import asyncio
import fcntl
import logging
import os
import re
import shutil
import ssl
import struct
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from stream_app.errors import StreamAppError

KAFKA_VERSION = "4.4.0"
OLDEST_JAVA = 17
OLDEST_REDIS = 7
_CONDA_REDIS, _CONDA_JAVA, _CONDA_MAVEN = "redis-server >=8,<9", "openjdk >=17,<22", "maven >=3.8,<4"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"

log = logging.getLogger(__name__)


@cache
def redis_server() -> Path:
    return _on_path("redis-server", OLDEST_REDIS) or from_conda(_CONDA_REDIS) / "bin/redis-server"


@cache
def java() -> Path:
    return _on_path("java", OLDEST_JAVA) or from_conda(_CONDA_JAVA) / "lib/jvm/bin/java"


def kafka_command(main_class: str, *java_options: str) -> list[str]:
    """The command line that runs one of Kafka's programs."""
    jars = _once(f"kafka-{KAFKA_VERSION}", "Maven Central", _fetch_kafka)
    return [str(java()), "-XX:-UsePerfData", *java_options, "-cp", f"{jars}/*", main_class]


def run_to_end(command: list[str], job: str, **options: Any) -> None:
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        **options,
    )
    if done.returncode:
        raise StreamAppError(f"cannot {job}: {' '.join(done.stdout.split()):.600}")


def _on_path(name: str, oldest: int) -> Path | None:
    """The program, if PATH has it in a major version that will do."""
    if not (found := shutil.which(name)):
        return None
    # Java 8 refuses `--version`, and so counts as missing, as does the stand-in that macOS ships.
    answer = subprocess.run([found, "--version"], capture_output=True, text=True, errors="replace")
    major = re.search(r"\d+", answer.stdout)
    return Path(found).absolute() if major and int(major[0]) >= oldest else None


def _cache() -> Path:
    return user_cache_path("stream-app", ensure_exists=True)


def _once(name: str, source: str, install: Callable[[Path], None]) -> Path:
    """A folder in the cache, filled unless that was done to the end before."""
    folder = _cache() / name
    finished = folder / ".installed"
    if not finished.exists():
        with folder.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                log.info("Installing %s from %s into %s, this once", name, source, folder)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                install(folder)
                finished.touch()
    return folder


def from_conda(*specs: str) -> Path:
    """A prefix that holds these packages, named after the first."""
    package = specs[0].split()[0]

    async def install(prefix: Path) -> None:
        import rattler

        try:
            records = await rattler.solve(
                ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
            )
            await rattler.install(records, prefix, show_progress=False)
        except Exception as error:  # rattler's errors share no base class
            cause = " ".join(str(error).split())
            raise StreamAppError(
                f"cannot install {package} from conda-forge ({cause:.300}); install it yourself, on PATH"
            ) from None

    return _once(package, "conda-forge", lambda prefix: asyncio.run(install(prefix)))


def _fetch_kafka(folder: Path) -> None:
    maven = shutil.which("mvn") or from_conda(_CONDA_MAVEN, _CONDA_JAVA) / "bin/mvn"
    # Without JAVA_HOME, Maven takes the first java on PATH: the one that was checked.
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"}
    environment["PATH"] = os.pathsep.join([str(java().parent), *os.get_exec_path()])
    # conda-forge's Java knows nothing of the system's authorities, such as a company proxy's. Python does.
    if java().is_relative_to(_cache()) and (authorities := ssl.create_default_context().get_ca_certs(True)):
        (folder / "trusted.jks").write_bytes(_trust_store(authorities))
        environment["MAVEN_OPTS"] = f"-Djavax.net.ssl.trustStore=trusted.jks {os.getenv('MAVEN_OPTS', '')}"
    shutil.copy(Path(__file__).with_name("pom.xml"), folder)
    options = ["--batch-mode", "--quiet", f"-Dkafka.version={KAFKA_VERSION}", "-DoutputDirectory=."]
    run_to_end([str(maven), *options, _COPY_JARS], "fetch Kafka with Maven", env=environment, cwd=folder)


def _trust_store(certificates: list[bytes]) -> bytes:
    """A JKS file without a password. keytool would take a run of its own for each certificate."""
    entries = (
        struct.pack(">IH8sQH5sI", 2, 8, b"%08d" % number, 0, 5, b"X.509", len(certificate)) + certificate
        for number, certificate in enumerate(certificates)
    )
    return struct.pack(">III", 0xFEEDFEED, 2, len(certificates)) + b"".join(entries)
