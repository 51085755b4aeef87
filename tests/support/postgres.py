"""A real PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.requirements import free_port, missing

PASSWORD = "hunter2-s3cret"


@contextmanager
def cluster():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        missing("PostgreSQL's initdb")
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # the server refuses root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        port, data = free_port(), f"{folder}/data"

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "owner", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def new_database(port):
    name, server = f"db_{uuid.uuid4().hex[:8]}", f"postgresql://owner:{PASSWORD}@127.0.0.1:{port}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
        db.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"
