"""What differs on Windows and macOS, as far as Linux can imitate it."""

import errno
import os
import socket
import subprocess
import sys
from asyncio.proactor_events import BaseProactorEventLoop
from unittest.mock import AsyncMock, Mock

import pytest
from langgraph.func import entrypoint

import statereel
from statereel.bridge.host import detached
from statereel.cli import output, record_command
from tests.support.environments import uv
from tests.support.paths import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-apple-darwin"])
def test_every_dependency_has_a_wheel(platform):
    project = ROOT / "pyproject.toml"
    options = ["--extra", "postgres", "--only-binary", ":all:", "--python-version", "3.11"]
    uv("pip", "compile", project, *options, "--python-platform", platform)


def test_a_node_prints_what_the_pipes_encoding_lacks(write):
    source = """
        from langgraph.func import entrypoint

        @entrypoint()
        def graph(given):
            print("done ✅ é")
            return "✅"
    """
    command = [sys.executable, "-m", "statereel", "run", write("printing.py", source), "--input", "{}"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and "done \\u2705 é".encode("cp1252") in done.stderr


def test_record_finds_its_command_on_the_path_itself(write, monkeypatch, tmp_path):
    python = write("project/bin/python", "")
    python.chmod(0o755)
    monkeypatch.setenv("PATH", str(python.parent))
    monkeypatch.setattr(subprocess, "Popen", start := Mock())
    record_command._start(["python", "app.py"], tmp_path, None)
    assert (start.call_args.args[0], start.call_args.kwargs["executable"]) == (["python", "app.py"], str(python))


def test_the_status_of_ctrl_c_on_windows_is_one_that_python_can_exit_with():
    assert record_command._same_status(0xC000013A) == -1073741510


def test_on_windows_a_detached_process_gets_a_group_of_its_own(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "win32")
        patched.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
        options = detached()
    assert options == {"creationflags": 0x200}


def test_a_reader_that_has_gone_ends_the_output_quietly(monkeypatch, tmp_path):
    with (tmp_path / "out").open("w") as file:
        gone = Mock(fileno=file.fileno, writelines=Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
        monkeypatch.setattr(sys, "stdout", gone)
        output.write(["text"])
        assert os.path.samestat(os.fstat(file.fileno()), os.stat(os.devnull))


def effects_of(graph):
    return [effect.target for task in statereel.run(graph, {}).snapshots[-1].tasks for effect in task.effects]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("git status", "git"),
        (r'"C:\Program Files\Git\cmd\git.exe" status', "git"),
        (r'C:\WINDOWS\system32\cmd.exe /c "git log | more"', "git"),
        ("R=/srv/calc; cd $R", "sh"),
    ],
)
def test_a_program_is_named_from_its_command_line(line, name):
    @entrypoint()
    def graph(given):
        sys.audit("subprocess.Popen", None, line, None, None)

    assert effects_of(graph) == [name]


def test_a_connection_by_the_event_loop_of_windows_is_seen():
    @entrypoint()
    async def graph(given):
        loop = Mock(_proactor=AsyncMock(), _debug=False)  # nothing is sent
        with socket.socket() as unconnected:
            await BaseProactorEventLoop.sock_connect(loop, unconnected, ("127.0.0.9", 5432))

    assert effects_of(graph) == ["127.0.0.9"]
