"""The shop, under a real uvicorn, with or without `statereel record`."""

import os
import shutil
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from langgraph.checkpoint.postgres import PostgresSaver

from tests.support.requirements import free_port

RECORD = (sys.executable, "-m", "statereel", "record", "--")


@contextmanager
def shop(folder, database, *flags, prefix=(), **variables):
    """Yields a client for it."""
    Path(folder).mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("shop.py"), folder)
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
    port = free_port()
    command = [*prefix, sys.executable, "-m", "uvicorn", "shop:app", "--port", str(port), "--log-level=warning", *flags]
    process = psutil.Popen(command, cwd=folder, env=os.environ | {"DATABASE_URL": database} | variables)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client:
            while not _answers(client):
                assert process.poll() is None, "the service ended"
                time.sleep(0.1)
            yield client
    finally:
        family = process.children(recursive=True) if process.poll() is None else []
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        try:
            process.wait(120)
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def _answers(client):
    try:
        return client.get("/pid").is_success
    except httpx.TransportError:
        return False


def ask(client, thread, text, **more):
    """On a connection of its own, so that any worker may get it."""
    question = {"thread": thread, "text": text, **more}
    return client.post("/chat", json=question, headers={"Connection": "close"}).raise_for_status().json()
