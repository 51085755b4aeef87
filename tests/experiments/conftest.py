import pytest

import statereel
from tests.support.library import AGENT, Librarian
from tests.support.providers import Providers


@pytest.fixture
def provider():
    with Providers(Librarian()) as server:
        yield server


@pytest.fixture
def agent(write, provider, tmp_path):
    path = write(f"desk_{provider.server_port}.py", AGENT.format(url=provider.url, effects=str(tmp_path / "effects")))
    return f"{path}:graph"


@pytest.fixture
def run(agent, provider):
    """Snapshot 3 is the model's decision, which here was to waive the fee."""
    recorded = statereel.run(agent, prompt="What do I owe?")
    assert (recorded.status, len(recorded.snapshots)) == ("done", 6)
    provider.requests.clear()
    return recorded


@pytest.fixture
def effects(tmp_path):
    return lambda: (tmp_path / "effects").read_text().split()
