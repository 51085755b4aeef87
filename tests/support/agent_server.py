"""A real Agent Server of the tests' own: `langgraph dev`, on loopback."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.environments import NO_BYTECODE, environment
from tests.support.requirements import free_port

CALLS_NO_ONE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_API_KEY": "",
    "LANGCHAIN_API_KEY": "",
}


def server_python():
    """The server has an environment of its own, since it would downgrade some of statereel's libraries."""
    return environment("1.3", "langgraph-cli[inmem]", NO_BYTECODE)


@contextmanager
def agent_server(project, *, prefix=(), env=None, reload=False, jobs=1):
    """Serves the folder `project` by its langgraph.json, and yields the address. `prefix` goes before the command."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    command = [*prefix, server_python().with_name("langgraph"), "dev", "--no-browser"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--n-jobs-per-worker", str(jobs)]
    if not reload:
        command.append("--no-reload")
    variables = {**os.environ, **CALLS_NO_ONE, **(env or {})}
    with tempfile.TemporaryFile("a+") as log:
        process = psutil.Popen(
            command, cwd=project, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            while not _answers(address):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"langgraph dev ended with {process.returncode}:\n{log.read()}")
                time.sleep(0.1)
            yield address
        finally:
            _end(process)


def _answers(address):
    try:
        return httpx.get(f"{address}/ok", trust_env=False).is_success
    except httpx.TransportError:
        return False


def _end(process):
    if process.poll() is not None:
        return
    family = [process, *process.children(recursive=True)]
    process.terminate()
    with suppress(psutil.TimeoutExpired):
        process.wait(15)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
