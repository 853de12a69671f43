"""Redis, PostgreSQL and Celery workers on loopback, set up as `examples/celery` says."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from projects import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, **options):
    with subprocess.Popen([*map(str, command)], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def redis():
    assert shutil.which("redis-server"), "Install Debian's redis-server, as .ci/run does."
    port = free_port()
    with running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]):
        wait_for(lambda: listening(port))
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    assert programs, "Install Debian's postgresql, as .ci/run does."
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        port, options = free_port(), {"user": user, "cwd": folder, "check": True}
        create = [programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*create, "--no-sync", "--no-locale"], **options)
        control = [programs / "pg_ctl", "-D", "data", "-w", "-l", "log"]
        subprocess.run(
            [*control, "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start"], **options
        )
        try:
            yield f"postgresql+psycopg2://test@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **options)


def worker(name, folder, environment):
    """Its caches are its own, as on a machine of its own."""
    command = [sys.executable, "-m", "celery", "-A", "dagster_celery.app", "worker"]
    own = {"EVAL_PIPELINE_CACHE": str(folder / f"disk-of-{name}"), "WORKER": name}
    return running([*command, "-n", name, "--concurrency", 1], cwd=folder, env=environment | own)
