"""`statereel request`."""

import json

import pytest

import statereel
from statereel.cli import execute
from tests.support.request_graphs import history, last_five, record, record_talk


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def printed(run, *options, status=0):
        assert execute(["request", run.id, *options]) == status
        return "".join(capsys.readouterr())

    return printed


def test_a_large_request_fits_a_screen_and_its_parts_open(printed):
    run = record("large", history(301))
    lines = printed(run).splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert all(text in "\n".join(lines) for text in ("tools (40)", "messages (301)", "request_graphs.py:"))
    assert printed(run, "--part", "system").count("Mind the rules of the house.") == 860
    assert '"name": "search_shelf_7"' in printed(run, "--part", "tool:search_shelf_7")
    assert "Message 300." in printed(run, "--part", lines[-3].split()[0])
    assert len(printed(run, "--all").splitlines()) > 342
    assert json.loads(printed(run, "--json")) == run.request()
    assert json.loads(printed(run, "--json", "--part", "system")) == run.request(part="system")


def test_what_was_left_out_and_the_size_over_the_run(printed):
    run = record_talk(last_five, turns=30)
    assert "Against the state: 54 left out." in printed(run)
    assert "what was message 1 was removed" in printed(run)
    assert "Question number 0" in printed(run, "--part", run.request()["left_out"][0])
    assert "largest of 2 requests" in printed(run, "--sizes")
    assert json.loads(printed(run, "--sizes", "--json")) == run.request_sizes()


def test_refusals(printed):
    run = statereel.run("calculator")
    assert "Did you mean 'system'?" in printed(run, "--part", "sistem", status=2)
    assert "Choose one of these snapshots: 1, 3" in printed(run, "--at", "2", status=2)
    assert "has no model call 4" in printed(run, "--call", "4", status=2)
    assert "--sizes covers the whole run" in printed(run, "--sizes", "--at", "1", status=2)
    assert "made no model call" in printed(statereel.run("counter"), status=2)
