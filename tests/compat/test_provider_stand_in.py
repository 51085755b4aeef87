"""The stand-in for the providers works with each real client, so other tests can rely on it."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from tests.support.graphs import answers, asks
from tests.support.providers import CLIENTS, Failure, Providers, Reply

each_client = pytest.mark.parametrize("name", CLIENTS)
whole_and_streamed = pytest.mark.parametrize("streamed", [False, True])


class Sum(BaseModel):
    """Two numbers to add."""

    a: int
    b: int


@pytest.fixture
def server():
    with Providers() as server:
        yield server


def ask(model, history, streamed):
    if not streamed:
        return model.invoke(history)
    first, *rest = model.stream(history)
    return first + rest


@each_client
@whole_and_streamed
def test_text_calls_thinking_and_usage_go_there_and_back(server, name, streamed):
    calls = [("Sum", {"a": 1, "b": 2}), ("Sum", {"a": 3, "b": 4})]
    server.reply = Reply("Two sums, then.", calls, "Hm.", input_tokens=100, output_tokens=9, cached_tokens=60)
    model = CLIENTS[name](server, **{"reasoning": True} if name == "ollama" else {}).bind_tools([Sum])
    history = [SystemMessage("Be brief."), HumanMessage("Add.")]
    reply = ask(model, history, streamed)
    assert reply.text == "Two sums, then." and [(call["name"], call["args"]) for call in reply.tool_calls] == calls
    assert name == "chat" or "Hm." in json.dumps(reply.content_blocks)
    usage = reply.usage_metadata
    assert (usage["input_tokens"], usage["output_tokens"]) == (100, 9)
    assert name == "ollama" or usage["input_token_details"]["cache_read"] == 60

    server.reply = lambda request: Reply(f"It is {request.turns[-1].text}.", thinking="Easy.")
    history += [reply, *(ToolMessage("seven", tool_call_id=call["id"]) for call in reply.tool_calls)]
    reply = ask(model, history, streamed)
    assert reply.text == "It is seven."
    sent = server.requests[-1]
    assert [turn.role for turn in sent.turns] == ["system", "user", "assistant", "tool", "tool"]
    assert (sent.protocol, sent.model) == (name, "m")
    assert sent.streamed == (streamed or name == "ollama")  # ChatOllama always asks for a stream
    assert (sent.system, sent.tools) == ("Be brief.", ["Sum"])
    assert ask(model, [*history, reply, HumanMessage("all")], streamed).text == "It is all."


@each_client
@whole_and_streamed
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output(server, name, streamed, method):
    server.reply = Reply(structured={"a": 1, "b": 2})
    model = CLIENTS[name](server).with_structured_output(Sum, method=method)
    assert (list(model.stream("Add."))[-1] if streamed else model.invoke("Add.")) == Sum(a=1, b=2)
    assert bool(server.requests[-1].schema) == (method == "json_schema")


@each_client
def test_failures_keys_and_unpaired_calls(server, name):
    server.key = "right"
    model = CLIENTS[name](server)
    with pytest.raises(Exception, match="Incorrect API key provided: wrong"):
        CLIENTS[name](server, api_key="wrong").invoke("Hello")
    with pytest.raises(Exception, match="not followed by its result"):
        model.invoke([HumanMessage("Add."), asks("c"), HumanMessage("Well?")])
    if name != "gemini":  # its client drops such a result
        with pytest.raises(Exception, match="does not follow its tool call"):
            model.invoke([HumanMessage("Add."), answers("c")])
    server.reply = Failure(429, "Slow down", retry_after=3)
    server.requests.clear()
    with pytest.raises(Exception, match="Slow down") as raised:
        model.invoke("Hello")
    assert len(server.requests) == 1
    assert name in ("gemini", "ollama") or raised.value.response.headers["Retry-After"] == "3"


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("chat", {"type": "redacted_thinking", "data": "x"}),
        ("responses", {"type": "reasoning", "reasoning": "Hm."}),
        ("anthropic", {"type": "thinking", "thinking": "Hm.", "signature": "b3RoZXJz"}),
        ("gemini", {"type": "thinking", "thinking": "Hm.", "signature": "b3RoZXJz"}),
    ],
)
def test_another_providers_block_is_rejected(server, name, block):
    with pytest.raises(Exception, match="400"):
        CLIENTS[name](server).invoke([HumanMessage("Hi"), AIMessage([block]), HumanMessage("Well?")])


@each_client
def test_a_stream_hangs_until_it_is_released(server, name):
    server.reply = Reply("One two", hang="midway")
    texts = (chunk.text for chunk in CLIENTS[name](server).stream("Count.") if chunk.text)
    assert next(texts) == "One" and server.hanging.wait(10)
    server.release()
    assert list(texts) == [" two"]


def test_ollama_answers_whole_when_asked_to(server):
    server.reply = Reply("One two")
    assert CLIENTS["ollama"](server).invoke("Count.", stream=False).text == "One two"
    assert not server.requests[-1].streamed
