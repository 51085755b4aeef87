"""Also loads in a project's environment (tests/support/environments.py), so fixtures import what only they need."""

import json
import textwrap
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model_server import ModelServer

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEREEL_HOME", str(tmp_path / "home"))
    for name in ("OPENAI_API_KEY", "LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@dataclass
class Cli:
    """The command line, in this process; its graphs run in real workers."""

    capsys: pytest.CaptureFixture
    stderr: str = ""

    def text(self, *arguments, status=0):
        from statereel.cli import execute

        self.capsys.readouterr()
        code = execute([str(argument) for argument in arguments])
        out, self.stderr = self.capsys.readouterr()
        assert code == status, out + self.stderr
        return out

    def __call__(self, *arguments, status=0):
        return json.loads(self.text(*arguments, "--json", status=status))

    def refusal(self, *arguments):
        before = self("runs")
        message = self(*arguments, status=2)["error"]["message"]
        assert self("runs") == before
        return message

    def values(self, run, at=-1):
        return self("show", run["id"], "--at", at)["values"]


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture(scope="session")
def postgres_cluster():
    from tests.support.postgres import cluster

    with cluster() as port:
        yield port


@pytest.fixture
def postgres(postgres_cluster):
    from tests.support.postgres import new_database

    return new_database(postgres_cluster)
