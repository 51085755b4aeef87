"""Follows the command-line steps of each page in docs/guides/, as they are written.

A guide's code blocks are taken in order, and the language of each says what to do with it:

    sh      run each line. It must exit with 0, or with the status that a comment `# exits with N` gives
    text    each line must be in the output of the commands before it
    diff    make this change in the example
    python  the example must have these lines

The app is not started here. docs/pictures.py starts it, and follows the guides' clicks.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.exports import everything_in
from tests.support.kills import until
from tests.support.paths import ROOT
from tests.support.requirements import free_port, missing

pytestmark = pytest.mark.slow

GUIDES = ROOT / "docs" / "guides"
SERVICE_PORT = "8000"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def service(words, port):
    """Runs the command until the block ends, and then stops it as Ctrl-C does."""
    with subprocess.Popen(words, start_new_session=True) as process:
        try:
            until(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, "the service ended"
            yield
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)


class Reader:
    """Someone who follows a guide, starting in a checkout."""

    def __init__(self, cli, monkeypatch):
        self.cli, self.monkeypatch = cli, monkeypatch
        self.port, self.run_id, self.services = free_port(), None, ExitStack()

    def follow(self, guide):
        page = (GUIDES / f"{guide}.md").read_text(encoding="utf-8")
        example = Path("".join(re.findall(r"\]\(examples/(\w+\.py)\)", page)[:1]))
        output = ""
        with self.services:
            for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page):
                lines = block.splitlines()
                if language == "sh":
                    output = "".join(map(self.type, lines))
                elif language == "text":
                    assert [line for line in lines if line not in output] == [], output
                elif language == "diff":
                    old, new = (line[1:] for line in lines)
                    source = example.read_text(encoding="utf-8")
                    assert source.count(old) == 1
                    example.write_text(source.replace(old, new), encoding="utf-8")
                else:
                    assert language == "python" and block in example.read_text(encoding="utf-8")

    def type(self, line):
        """Runs one command, and returns its output."""
        status = int(match[1]) if (match := re.search(r"# exits with (\d)", line)) else 0
        line = line.replace(SERVICE_PORT, str(self.port))
        words = [self.run_id if word == "RUN" else word for word in shlex.split(line, comments=True)]
        match words:
            case ["uv", "sync", *_]:
                pass  # the tests' own environment has all that it installs
            case ["cd", folder]:
                self.monkeypatch.chdir(folder)
            case ["statereel", "record", *_]:
                self.services.enter_context(service(words, self.port))
            case ["statereel"] | ["statereel", "serve", *_]:
                self.services.close()
                assert set(words[2:]) <= {run["graph"] for run in self.cli("runs")}, "the app would have no run to open"
            case ["statereel", command, *arguments]:
                output = self.cli.text(command, *arguments, status=status)
                if command in ("run", "open"):
                    self.run_id = re.search(r"\br[0-9a-f]{10}\b", output)[0]
                return output
            case _:
                done = subprocess.run(line, shell=True, capture_output=True, text=True)
                assert done.returncode == status, done.stdout + done.stderr
                return done.stdout
        return ""


@pytest.fixture
def reader(cli, tmp_path, monkeypatch):
    shutil.copytree(GUIDES / "examples", tmp_path / "checkout" / "docs" / "guides" / "examples")
    monkeypatch.chdir(tmp_path / "checkout")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # a reader has none of this project's plugins
    return Reader(cli, monkeypatch)


def test_learn_how_state_works(reader, cli):
    reader.follow("learn-how-state-works")
    changes = cli("show", reader.run_id, "--at", 2)["changes"]
    reducers = {change["field"]: change["reducer"] for change in changes}
    assert reducers == {"total": None, "items": "operator.add", "messages": "add_messages"}


def test_debug_your_agent(reader, cli):
    reader.follow("debug-your-agent")
    fixed, faulty = cli("runs")
    assert [finding["code"] for finding in cli("check", faulty["id"])] == ["dropped-key"]
    assert cli("check", fixed["id"]) == []


def test_find_the_cause(reader, cli):
    reader.follow("find-the-cause")
    assert [item["kind"] for item in cli("experiments", reader.run_id)] == ["sample", "why", "sample", "sample"]


def test_record_a_service(reader, cli):
    if not shutil.which("curl"):
        missing("curl")
    reader.follow("record-a-service")
    assert sorted(run["thread"] for run in cli("runs")) == ["ana", "ben"]
    assert [run["thread"] for run in cli("runs", "--search", "7002")] == ["ben"]


def test_turn_a_bug_into_a_test(reader):
    reader.follow("turn-a-bug-into-a-test")
    shutil.copy(GUIDES / "examples" / "expenses.py", ".")  # undoes the fix
    assert "could not convert string to float" in reader.type("pytest test_large_claim.py  # exits with 1")


def test_share_a_run(reader):
    reader.follow("share-a-run")
    page, reel = everything_in(Path("run.html")), everything_in(Path("run.reel"))
    assert "I sent a reset link to [redacted]." in page
    for private in ("maria.lopez", "Tulip-4821"):
        assert private in reel and private not in page
