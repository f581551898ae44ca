"""Run a Neo4j server on loopback without Docker. Maven fetches it on first use.

It needs Java 17 or 21 and Maven. The user neo4j gets the password in NEO4J_PASSWORD.
"""

import argparse
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock
from neo4j import GraphDatabase
from neo4j.exceptions import AuthError

POM = Path(__file__).with_name("neo4j-pom.xml")
STARTUP_TIMEOUT_SECONDS = 180
MIN_PASSWORD_LENGTH = 8
QUICK_START = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
SETTINGS = """\
server.default_listen_address=127.0.0.1
server.bolt.listen_address=127.0.0.1:{port}
server.bolt.advertised_address=127.0.0.1:{port}
server.http.enabled=false
server.memory.pagecache.size=128m
db.tx_log.preallocate=false
dbms.usage_report.enabled=false
"""


def find_missing_programs() -> list[str]:
    return [program for program in ("java", "mvn") if not shutil.which(program)]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def neo4j_server(
    password: str, jvm: Sequence[str] = QUICK_START, directory: Path | None = None, port: int = 0
) -> Iterator[str]:
    """Start a server whose user neo4j has `password`, and yield its URI.

    The data is kept in `directory`, or else is temporary. A `port` of 0 selects a free one.
    """
    classpath, port = _fetch_jars() / "*", port or find_free_port()
    with ExitStack() as stack:
        home = directory or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="kgner-neo4j-"))
        )
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "neo4j.conf").write_text(SETTINGS.format(port=port), encoding="utf-8")
        command = ["java", *jvm, "-cp", str(classpath)]
        command += ["org.neo4j.server.CommunityEntryPoint", "--console-mode"]
        command += [f"--home-dir={home.resolve()}", f"--config-dir={home.resolve()}"]
        with (home / "output").open("wb") as output:
            server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        stack.callback(server.wait)
        stack.callback(server.terminate if directory else server.kill)
        _wait_until_started(server, home / "output")
        uri = f"bolt://127.0.0.1:{port}"
        _set_initial_password(uri, password)
        yield uri


def _set_initial_password(uri: str, password: str) -> None:
    """Replace a new server's default password. Raise AuthError if it has another `password`."""
    with (
        suppress(AuthError),
        GraphDatabase.driver(uri, auth=("neo4j", "neo4j"), telemetry_disabled=True) as driver,
    ):
        change = "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $password"
        driver.execute_query(change, password=password, database_="system")
    with GraphDatabase.driver(uri, auth=("neo4j", password), telemetry_disabled=True) as driver:
        driver.verify_connectivity()


def _fetch_jars() -> Path:
    """Return the directory of the server's JAR files, downloading them on first use."""
    cache = platformdirs.user_cache_path("kgner-neo4j", ensure_exists=True)
    directory = cache / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    with FileLock(cache / "lock"):
        if not directory.exists():
            temporary_directory = directory.with_suffix(".draft")
            fetch = [
                "-q",
                "-B",
                "dependency:copy-dependencies",
                f"-DoutputDirectory={temporary_directory}",
            ]
            subprocess.run([shutil.which("mvn") or "mvn", "-f", str(POM), *fetch], check=True)
            temporary_directory.rename(directory)
    return directory


def _wait_until_started(server: subprocess.Popen[bytes], output: Path) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while "Started." not in (log := output.read_text(encoding="utf-8", errors="replace")):
        if server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"Neo4j did not start. Its log:\n{log}")
        time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, default=Path("neo4j-data"), help="for the data")
    parser.add_argument("--port", type=int, default=7687, help="the Bolt port")
    parser.add_argument("--heap", default="1g", help="the maximum size of the Java heap")
    arguments = parser.parse_args()
    password = os.environ.get("NEO4J_PASSWORD", "")
    if len(password) < MIN_PASSWORD_LENGTH:
        sys.exit(f"Set NEO4J_PASSWORD to {MIN_PASSWORD_LENGTH} characters or more.")
    if missing := find_missing_programs():
        sys.exit(f"Install Java 17 and Maven. Not found: {', '.join(missing)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jvm = [f"-Xmx{arguments.heap}"]
    try:
        with neo4j_server(password, jvm, arguments.directory, arguments.port) as uri:
            print(f"Neo4j is at {uri}, with its data in {arguments.directory}.", flush=True)
            print("Press Ctrl+C to stop it.", flush=True)
            while True:
                time.sleep(60)
    except KeyboardInterrupt:
        pass
    except AuthError:
        sys.exit(f"NEO4J_PASSWORD is not the password of the database in {arguments.directory}.")
    except (RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
