"""Graphs on a real model, and replayed without it. docs/models.md says how to turn this on."""

import os

import pytest

from components.model_switch import list_models
from statereel.storage import Store
from tests.support.graphs import said
from tests.support.llama import LARGER, is_ready, llama_server
from tests.support.refunds import pytest_offline

pytestmark = pytest.mark.skipif(
    not os.environ.get("STATEREEL_REAL_MODEL"), reason="downloads a model: set STATEREEL_REAL_MODEL=1"
)


def test_a_real_model_calls_the_tool_believes_an_edited_result_and_is_replayed(cli, tmp_path):
    with llama_server(tmp_path) as url:
        assert list_models(url, None) == ["smollm2"]
        run = cli("run", "calculator", "--base-url", url, "--model", "smollm2", "--temperature", 0, "--max-tokens", 60)
        _, request, result, answer = run["output"]["messages"]
        assert [(call["name"], call["args"]) for call in request["tool_calls"]] == [("calculator", {"a": 12, "b": 8})]
        assert result["content"] == "20" and "20" in answer["content"]
        with Store() as store:
            assert store.load(run["id"]).snapshots[1].tasks[0].calls[0].usage["output_tokens"] > 0
        branch = cli("edit", run["id"], "--at", 2, "--replace", result["id"], "21")
        believing = cli("continue", branch["id"])
        assert "21" in said(believing["output"])[-1]
    assert not is_ready(url)
    for recorded in (run, believing):
        again = cli("replay", recorded["id"])
        assert again["differences"] == [] and said(again["output"]) == said(recorded["output"])
        calls = cli("show", again["id"], "--at", 1)["calls"]
        assert [(call["name"], call["replayed"]) for call in calls] == [("smollm2", True)]
    cli("export", believing["id"], "--to", tmp_path / "test_sum.py", "--as", "pytest")
    status, printed = pytest_offline(cwd=tmp_path)
    assert status == 0, printed


FOR_ANOTHER_PROVIDER = """
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic

def calculator(a: int, b: int) -> int:
    "Add two numbers."
    return a + b

model = ChatAnthropic(model="claude-sonnet-4-5", base_url={url!r}, temperature=0, max_tokens=60)
graph = create_agent(model, [calculator])
"""


def test_a_real_model_answers_for_a_graph_that_builds_another(cli, write, providers, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    target = f"{write('claude.py', FOR_ANOTHER_PROVIDER.format(url=providers.url))}:graph"
    with llama_server(tmp_path) as url:
        run = cli("run", target, "--prompt", "What is 12 plus 8?", "--base-url", url, "--model", "smollm2")
        _, request, result, answer = run["output"]["messages"]
        assert [(call["name"], call["args"]) for call in request["tool_calls"]] == [("calculator", {"a": 12, "b": 8})]
        assert result["content"] == "20" and "20" in answer["content"]
        assert "21" in cli("resend", run["id"], "--rewrite", "20", "21")["response"]["content"]
    assert cli("replay", run["id"])["differences"] == [] and providers.requests == []


NOTES = [
    *("The office opens at eight.", "Parcels go to the side door.", "The printer is on the second floor."),
    *("Visitors sign the blue book.", "The lift is checked in March.", "Bicycles stand in the yard."),
    *("Lunch is served at noon.", "The roof is closed in winter.", "Keys are kept by the porter."),
    *("The office cat is called Biscuit.", "Plants are watered on Fridays.", "The large room seats twenty."),
    *("Paper is ordered each month.", "The alarm is tested on Mondays.", "Coats hang by the stairs."),
    "Post leaves at four.",
]
WITH_NOTES = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="smollm2", base_url={url!r}, api_key="none", temperature=0.8, max_tokens=14)
graph = create_agent(model, system_prompt={notes!r})
"""


def test_a_planted_sentence_is_found_among_sixteen(cli, write, tmp_path):
    with llama_server(tmp_path, LARGER, worked_sums=False, context=2048) as url:
        path = write("notes.py", WITH_NOTES.format(url=url, notes="\n".join(NOTES)))
        run = cli("run", f"{path}:graph", "--prompt", "What is the office cat called?")
        found = cli("why", run["id"], "--says", "Biscuit")
    assert (found["verdict"], found["sentences"]) == ("found", 16), found
    assert [(cause["kind"], cause["text"]) for cause in found["causes"]] == [("system", NOTES[9])]
    print(found["calls"], "calls:", found["summary"])
