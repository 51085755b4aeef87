"""Also loads in a project's environment (tests/support/environments.py), so fixtures import what only they need."""

import json
import os
import textwrap
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from statereel.errors import Refused
from tests.support.features import IN_OLDER_ENVIRONMENT
from tests.support.model_server import ModelServer

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def _leave_out_the_slow(config, items):
    """Deselects browser tests and slow tests, unless STATEREEL_TEST_ALL is set or the command names files."""
    if os.environ.get("STATEREEL_TEST_ALL") or config.args_source == pytest.Config.ArgsSource.ARGS:
        return
    slow = {item for item in items if item.get_closest_marker("slow") or item.nodeid.startswith("tests/browser/")}
    config.hook.pytest_deselected(items=list(slow))
    items[:] = [item for item in items if item not in slow]


def pytest_collection_modifyitems(config, items):
    """STATEREEL_TEST_EXAMPLES=N gives every property test that many examples."""
    _leave_out_the_slow(config, items)
    if count := os.environ.get("STATEREEL_TEST_EXAMPLES"):
        for item in items:
            if own := getattr(item.obj, "_hypothesis_internal_use_settings", None):
                item.obj._hypothesis_internal_use_settings = settings(own, max_examples=int(count))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Where there is no LangChain 1.0, a test that runs one of its demos is skipped."""
    try:
        return (yield)
    except Refused as refusal:
        if IN_OLDER_ENVIRONMENT and "needs LangChain 1.0" in str(refusal):
            pytest.skip(str(refusal))
        raise


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEREEL_HOME", str(tmp_path / "home"))
    # `uv run` activates our own environment, which a statereel installed elsewhere would then choose.
    for name in ("OPENAI_API_KEY", "LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "VIRTUAL_ENV", "CONDA_PREFIX"):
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
    if IN_OLDER_ENVIRONMENT:
        pytest.skip("the command line runs in statereel's own environment")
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


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    from tests.support.served_threads import serving_threads

    with serving_threads(tmp_path_factory.mktemp("served")) as server:
        yield server


@pytest.fixture
def postgres(postgres_cluster):
    from tests.support.postgres import new_database

    return new_database(postgres_cluster)


@pytest.fixture
def providers(monkeypatch):
    from tests.support.named_models import every_provider

    with every_provider(monkeypatch) as running:
        yield running
