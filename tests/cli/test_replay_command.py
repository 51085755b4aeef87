"""Replay from the command line, on a graph with a real model client."""

import itertools
import shutil

import pytest

from tests.support.graphs import said
from tests.support.model_server import call
from tests.support.paths import FORMATS

AGENT = """
import os
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

def refund(amount: int) -> str:
    "Pay back."
    with open({ledger!r}, "a") as ledger:
        print(amount, file=ledger)
    return f"Paid {{amount}}"

graph = create_agent(ChatOpenAI(model="tiny", base_url={url!r}{key}), [refund], system_prompt={prompt!r})
"""


@pytest.fixture
def shop(write, server, tmp_path):
    numbers = itertools.count()

    def reply(request):
        last = request["messages"][-1]
        if last["role"] == "user":
            return call("refund", amount=int(last["content"].split()[-1]))
        return {"content": f"Wording {next(numbers)}: {last['content']}"}

    def shop(prompt="Be kind.", name="agent.py", key=", api_key='stand-in'"):
        return f"{write(name, AGENT.format(ledger=str(shop.ledger), url=server.url, prompt=prompt, key=key))}:graph"

    server.reply, shop.ledger = reply, tmp_path / "ledger"
    return shop


@pytest.mark.parametrize("command", [["continue", "--at", 0, "--replay", "all"], ["replay"]])
def test_a_misspelt_live_tool_is_refused(cli, shop, command):
    run = cli("run", shop(), "--prompt", "Refund 5")
    assert "Did you mean 'refund'?" in cli.refusal(*command, run["id"], "--live", "refnud")
    assert shop.ledger.read_text() == "5\n"
    cli(*command, run["id"], "--live", "refund")
    assert shop.ledger.read_text() == "5\n5\n"


def test_a_miss_is_shown_and_then_decided(cli, shop, server):
    run = cli("run", shop(), "--prompt", "Refund 5")
    [asked] = cli("show", run["id"], "--at", 1)["calls"]
    assert (asked["name"], asked["replayed"], said(asked["request"])) == ("tiny", False, ["Be kind.", "Refund 5"])
    again = cli("continue", run["id"], "--at", 0, "--replay", "tools")
    assert cli("show", again["id"], "--at", 2)["calls"][0]["replayed"] is True
    assert "refund({" in cli.text("show", again["id"], "--at", 2) and "(replayed)" in cli.text("show", again["id"])

    missed = cli("continue", run["id"], "--prompt", "Refund 6", "--replay", "tools", status=1)
    assert (missed["status"], missed["error"]["type"]) == ("stopped", "ReplayMiss")
    assert missed["miss"]["differences"] == [{"path": "amount", "before": "5", "after": "6"}]
    assert shop.ledger.read_text() == "5\n"
    assert "live or recorded" in cli.refusal("continue", missed["id"], "--on-miss", "maybe")
    assert "tools, models or all" in cli.refusal("continue", missed["id"], "--replay", "everything")
    assert "--replay tools" in cli.refusal("continue", missed["id"], "--replay", "none", "--live", "refund")
    assert cli("continue", missed["id"], "--on-miss", "live")["status"] == "done"
    assert shop.ledger.read_text() == "5\n6\n"


def test_a_reel_is_replayed_with_no_key_and_a_changed_prompt_is_shown_then_accepted(cli, shop, server, tmp_path):
    reel = tmp_path / "bug.reel"
    cli("export", cli("run", shop(), "--prompt", "Refund 5")["id"], "--to", reel)
    server.requests.clear()
    assert "--graph TARGET" in cli.refusal("replay", reel)
    assert cli("replay", reel, "--graph", shop(name="same/agent.py", key=""))["differences"] == []
    changed = shop("Be curt.", name="changed/agent.py", key="")
    assert '+ "Be curt."' in cli.text("replay", reel, "--graph", changed, status=1)
    cli("replay", reel, "--graph", changed, "--accept")
    assert "Every state is the same" in cli.text("replay", reel, "--graph", changed)
    assert (server.requests, shop.ledger.read_text()) == ([], "5\n")


def test_the_model_is_played_with_no_key(cli, shop, server):
    run = cli("run", shop(key=""), "--prompt", "Hello", "--replay", "models", status=1)
    assert "not valid JSON" in cli.refusal("continue", run["id"], "--answer", '{"tool_calls": [')
    cli("continue", run["id"], "--answer", '{"tool_calls": [{"name": "refund", "args": {"amount": 2}}]}', status=1)
    assert said(cli("continue", run["id"], "--answer", "All done")["output"]) == ["Hello", "", "Paid 2", "All done"]
    assert server.requests == []


def test_a_redacted_reel_is_refused(cli, tmp_path):
    reel = tmp_path / "redacted.reel"
    cli("export", cli("run", "greeter")["id"], "--to", reel, "--redact", "user_name")
    assert "view-only" in cli.refusal("replay", reel, "--graph", "greeter")


def test_a_run_of_the_first_release_replays_its_tools_from_its_messages(cli, home):
    home.mkdir()
    shutil.copy(FORMATS / "store-1.sqlite", home / "runs.sqlite")
    old = [run for run in cli("runs") if run["graph"] == "calculator" and not run["parent"]][-1]
    assert "--replay tools" in cli.refusal("replay", old["id"])
    again = cli("continue", old["id"], "--at", 0, "--replay", "tools")
    calls = [call for at in range(len(again["snapshots"])) for call in cli("show", again["id"], "--at", at)["calls"]]
    assert {(call["kind"], call["replayed"]) for call in calls} == {("model", False), ("tool", True)}
    assert cli("replay", old["id"], "--replay", "tools")["differences"] == []
