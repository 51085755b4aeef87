"""A graph that was written for one provider's client, answered by another's."""

import itertools
import json
import os
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel

import statereel
from statereel.execution.runner import TokenHandler
from tests.support.graphs import said
from tests.support.named_models import NAMES, asking, calculator, one_node, search
from tests.support.providers import ANSWER, ARGUMENTS, CLIENTS, THOUGHT, Failure, Reply

# Each client once as the graph's own, and once as the named one.
PAIRS = list(itertools.pairwise([*CLIENTS, "chat"]))
if os.environ.get("STATEREEL_TEST_ALL_PAIRS"):
    PAIRS = list(itertools.product(CLIENTS, repeat=2))
each_pair = pytest.mark.parametrize(("own", "named"), PAIRS)
SIGNING = ("anthropic", "gemini", "responses")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Verdict(BaseModel):
    """Whether it is good."""

    good: bool
    why: str = "No reason."


def swapped(server, graph, named, input=None, **options):
    """Runs a graph with the named model, and checks that only that model was called."""
    server.requests.clear()
    run = statereel.run(graph, input, prompt=None if input else "Add them", model=NAMES[named], **options)
    assert run.status == "done", run.error.message + run.error.traceback[-900:]
    assert {(request.protocol, request.model) for request in server.requests} == {(named, NAMES[named].split(":")[1])}
    return run


def text(message):
    return AIMessage(message["content"]).text


@each_pair
def test_an_agent_goes_on_with_another_provider_and_comes_back(providers, own, named):
    agent = create_agent(CLIENTS[own](providers, temperature=0.25), [calculator], system_prompt="Be brief.")
    run = swapped(providers, agent, named)
    assert list(map(text, run.output["messages"])) == ["Add them", THOUGHT, "20", ANSWER]
    last = providers.requests[-1]
    assert (last.system, last.tools) == ("Be brief.", ["calculator"]) and "0.25" in json.dumps(last.body)
    assert [turn.text for turn in last.turns[1:]] == ["Add them", THOUGHT, "20"]
    if named in SIGNING:
        assert "c2lnbmVkIGJ5" in json.dumps(last.body), "the model did not get its own signed reasoning back"
    assert run.resend()["error"] is None and providers.requests[-1].body == last.body
    # The stand-in rejects another provider's blocks and signatures, in either direction.
    assert run.resend(own_model=True)["error"] is None and providers.requests[-1].protocol == own
    assert run.invoke(prompt="More", own_model=True).error is None and providers.requests[-1].protocol == own
    first = statereel.run(agent, prompt="Add them")
    assert first.resend(model=NAMES[named])["error"] is None
    resent = providers.requests[-1]
    assert first.invoke(at=2, model=NAMES[named]).error is None and providers.requests[-1].body == resent.body
    assert resent.protocol == named and [turn.text for turn in resent.turns[1:]] == ["Add them", THOUGHT, "20"]
    providers.requests.clear()
    assert run.replay().differences == [] and providers.requests == []


@each_pair
def test_a_forced_tool_is_still_forced(providers, own, named):
    if "ollama" in (own, named):
        own, named = (client.replace("ollama", "anthropic") for client in (own, named))  # it has no tool_choice
    keys = ("tool_choice", "toolConfig")
    for choice in ("search", "any", "auto"):
        model = CLIENTS[own](providers).bind_tools([calculator, search], tool_choice=choice)
        swapped(providers, asking(model.invoke), named)
        CLIENTS[named](providers).bind_tools([calculator, search], tool_choice=choice).invoke("Hi")
        sent, by_hand = ([request.body.get(key) for key in keys] for request in providers.requests)
        assert sent == by_hand and any(sent)


@each_pair
def test_structured_output(providers, own, named):
    providers.reply = Reply(structured={"good": True})
    for method in ("function_calling", "json_schema", "json_mode"):
        if (own, method) != ("anthropic", "json_mode"):
            model = CLIENTS[own](providers).with_structured_output(Verdict, method=method)
            for call in (model.invoke, lambda messages, model=model: list(model.stream(messages))[-1]):
                run = swapped(providers, asking(lambda messages, call=call: repr(call(messages))), named)
                assert said(run.output)[-1] == repr(Verdict(good=True)), method
                sent = providers.requests[-1]
                assert method == "json_mode" or "good" in json.dumps([sent.schema, sent.body.get("tools")])
    for strategy, tools in itertools.product((ProviderStrategy, ToolStrategy), ([], [calculator])):
        agent = create_agent(CLIENTS[own](providers), tools, response_format=strategy(Verdict))
        assert swapped(providers, agent, named).output["structured_response"]["good"] is True
        sent = providers.requests[-1]
        assert ("good" in json.dumps(sent.schema)) == (strategy is ProviderStrategy)
        assert ("calculator" in sent.tools) == bool(tools)


@each_pair
def test_streaming(providers, own, named):
    model, pieces = CLIENTS[own](providers).bind_tools([calculator]), []

    def joined(chunks):
        pieces[:] = [chunk.text for chunk in chunks if chunk.text]
        return sum(chunks[1:], chunks[0])

    async def astream(state):
        return {"messages": [joined([chunk async for chunk in model.astream(state["messages"])])]}

    def events(messages):
        stream = model.stream_events(messages, version="v3")
        pieces[:] = filter(None, stream.text)
        return stream.output

    for graph in (asking(lambda messages: joined(list(model.stream(messages)))), one_node(astream), asking(events)):
        run = swapped(providers, graph, named)
        reply = run.output["messages"][-1]
        assert len(pieces) == 4 and "".join(pieces) == text(reply) == THOUGHT
        assert [(call["name"], call["args"]) for call in reply["tool_calls"]] == [("calculator", ARGUMENTS)]
        if named != "chat":  # ChatOpenAI asks only OpenAI itself for the usage of a stream
            assert [call["usage"]["output_tokens"] for call in run.snapshots[1].calls] == [7]
        result = {"type": "tool", "content": "20", "tool_call_id": reply["tool_calls"][0]["id"]}
        assert run.replay().differences == []
        assert run.invoke({"messages": [result]}).error is None
        assert [turn.text for turn in providers.requests[-1].turns] == ["Add them", THOUGHT, "20"]


@each_pair
def test_tokens_reach_a_handler_as_they_do_in_the_app(providers, own, named):
    tokens = []
    agent = create_agent(CLIENTS[own](providers), [calculator])
    run = swapped(providers, agent, named, config={"callbacks": [TokenHandler(tokens.append)]})
    assert len(tokens) == 7 and "".join(tokens) == THOUGHT + ANSWER
    assert said(run.output) == ["Add them", THOUGHT, "20", ANSWER]
    assert ("c2lnbmVkIGJ5" in json.dumps(providers.requests[-1].body)) == (named in SIGNING)
    edited = run.resend(rewrite=(THOUGHT, "Edited."), drop_message=run.output["messages"][2]["id"])
    assert edited["error"] is None and [(t.text, t.calls) for t in providers.requests[-1].turns[1:]] == [
        ("Edited.", [])
    ]


@each_pair
def test_images_and_cache_marks(providers, own, named):
    image = {
        "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
        "gemini": {"type": "media", "mime_type": "image/png", "data": PIXEL},
        "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"},
    }.get(own, {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}})
    mark = {"cache_control": {"type": "ephemeral"}} if own == "anthropic" else {}
    messages = [
        SystemMessage([{"type": "text", "text": "Be brief."} | mark]),
        HumanMessage([{"type": "text", "text": "What is it?"} | mark, image]),
    ]
    swapped(providers, asking(CLIENTS[own](providers).invoke), named, {"messages": messages})
    sent = providers.requests[-1]
    assert [turn.text.strip() for turn in sent.turns] == ["Be brief.", "What is it?"]
    assert PIXEL[:40] in json.dumps(sent.body) and (named == "anthropic" or "cache_control" not in str(sent.body))


class OwnInvoke(BaseChatModel):
    _llm_type: str = "own"

    def invoke(self, input, config=None, **options):
        return AIMessage("The graph's own answer.")

    def _generate(self, messages, *_, **options):
        raise NotImplementedError


class Wrapping(BaseChatModel):
    _llm_type: str = "wrapping"
    inner: BaseChatModel

    def _generate(self, messages, *_, **options):
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(messages))])


def test_each_way_to_call_a_model(providers):
    own, text_model = CLIENTS["gemini"](providers), FakeListLLM(responses=["The graph's own answer."])
    configurable = init_chat_model(configurable_fields="any").bind_tools([search])
    ways = {
        "batch": (lambda messages: own.batch([messages, messages])[1], 2),
        "generate": (lambda messages: own.generate([messages, messages]).generations[1][0].message, 2),
        "fallbacks": (own.with_fallbacks([CLIENTS["chat"](providers)]).invoke, 1),
        "configurable": (configurable.with_config(configurable={"model": "ollama:m"}).invoke, 1),
        "text model": (lambda messages: text_model.invoke("Hi").strip(), 1),
        "text batch": (lambda messages: text_model.batch(["Hi", "Ho"])[1].strip(), 2),
        "text stream": (lambda messages: "".join(text_model.stream("Hi")), 1),
        "own invoke": (OwnInvoke().invoke, 1),
        "wrapping": (Wrapping(inner=own).invoke, 1),
    }
    for way, (ask, count) in ways.items():
        run = swapped(providers, asking(ask), "anthropic")
        assert (said(run.output)[-1], len(providers.requests)) == (ANSWER, count), way
        assert [call["name"] for call in run.snapshots[1].calls] == [NAMES["anthropic"]] * count, way
        assert run.replay().differences == [] and len(providers.requests) == count, way
        assert run.resend()["response"]["content"] == ANSWER, way


def test_a_retry_goes_to_the_named_model_too(providers):
    replies = iter([Failure(400, "Not now"), Reply(ANSWER)])
    providers.reply = lambda request: next(replies)
    model = CLIENTS["chat"](providers).with_retry(wait_exponential_jitter=False)
    assert said(swapped(providers, asking(model.invoke), "ollama").output)[-1] == ANSWER


@pytest.mark.parametrize("named", ["anthropic", "gemini"])
def test_a_factory_gets_the_named_model(providers, named):
    def graph(model):
        judge = model.with_structured_output(Verdict)
        return asking(lambda messages: repr(judge.invoke(messages)))

    providers.reply = Reply(structured={"good": True})
    run = swapped(providers, graph, named)
    assert said(run.output)[-1] == repr(Verdict(good=True)) and run.replay().differences == []
    assert run.resend(param={"temperature": 0.25})["error"] is None and "0.25" in str(providers.requests[-1].body)
    assert run.invoke(at=0, param={"temperature": 0.75}).error is None and "0.75" in str(providers.requests[-1].body)


WITHOUT_ITS_KEY = """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

def calculator(a: int, b: int) -> int:
    "Add."
    return a + b

graph = create_agent(ChatOpenAI(model="m"), [calculator])
"""


def test_a_graph_without_its_key_runs_and_is_replayed_without_the_provider(providers, write, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY")
    target = f"{write('keyless.py', WITHOUT_ITS_KEY)}:graph"
    run = swapped(providers, target, "anthropic")
    assert run.resend(rewrite=("Add them", "Sum them"))["error"] is None
    assert {request.key for request in providers.requests} == {"the-anthropic-key"}
    with pytest.raises(statereel.Refused, match="key"):
        run.resend(own_model=True)
    run.export(reel := tmp_path / "run.reel")
    providers.requests.clear()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setitem(sys.modules, "langchain_anthropic", None)
    monkeypatch.setenv("STATEREEL_HOME", str(tmp_path / "elsewhere"))
    assert statereel.load(reel).replay(target).differences == [] and providers.requests == []
