"""Several clones of one project, and a real S3 server for them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import uuid
from contextlib import ExitStack, chdir, contextmanager, suppress
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
from projects import wait_for

from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import RUNS
from eval_pipeline.store.views import VIEWS

KEYS = {"AWS_ACCESS_KEY_ID": "team", "AWS_SECRET_ACCESS_KEY": "a-secret-of-the-team"}


def clone(project, folder):
    """It has the project's files and no store. What is returned runs a command there."""
    shutil.copytree(project.root, folder, ignore=shutil.ignore_patterns(".evals"))

    def cli(*arguments):
        with chdir(folder):
            return project.cli(*arguments)

    cli.root = folder
    return cli


def everything_in(cli, *views):
    names = views or [table.name for table in VIEWS]
    return {v: cli("sql", f"FROM {v} ORDER BY ALL", "--format", "json").json for v in names}


def multiply(root, count):
    """Copy the store's last run, each time under another id."""
    store = Store(root / ".evals")
    source = store.run_folder(store.run_names()[-1])
    run = Record.in_folder(source).run
    tables = {file.name: pq.ParquetFile(file).read() for file in source.glob("*.parquet")}
    for at in range(count):
        copy = run._replace(
            run_id=str(uuid.uuid4()), started_at=run.started_at - timedelta(minutes=at + 1)
        )
        (folder := store.folder_of(copy)).mkdir()
        shutil.copy(source / "comparison.json", folder)
        for name, table in tables.items():
            ids = pa.repeat(copy.run_id, len(table))
            pq.write_table(table.set_column(0, "run_id", ids), folder / name)
        RUNS.write(folder, [copy])


@contextmanager
def s3_server(folder, bucket):
    """SeaweedFS, on loopback alone. It gives its address."""
    import s3fs

    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        ports = [each.getsockname()[1] for each in free]
    names = [
        f"{part}.port{grpc}"
        for part in ("s3", "master", "volume", "filer")
        for grpc in ("", ".grpc")
    ]
    keys = dict(zip(("accessKey", "secretKey"), KEYS.values(), strict=True))
    identity = {
        "name": "team",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
        *(f"-s3.config={folder}/s3.json", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *("-master.telemetry=false", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]
    address = f"http://127.0.0.1:{ports[0]}"
    files = s3fs.S3FileSystem(key=keys["accessKey"], secret=keys["secretKey"], endpoint_url=address)

    def is_ready():
        assert server.poll() is None, (folder / "log").read_text()[-2000:]
        with suppress(Exception):
            files.exists(bucket) or files.mkdir(bucket)
            files.pipe_file(f"{bucket}/ready", b"x" * 2000)
            return True

    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_for(is_ready)
        yield address, files
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
