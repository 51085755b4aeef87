"""What a preview says of LangChain's adapters is what the installed ones put on the wire."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from statereel.checks.provider_rules import objections
from statereel.codec.json_view import view_of
from statereel.model.messages import Pairing
from tests.support.graphs import answers, asks
from tests.support.providers import CLIENTS, Providers

pytestmark = pytest.mark.filterwarnings("ignore:A non-leading")
ASK, REPLY, MORE, LATE = HumanMessage("ask"), AIMessage("reply"), HumanMessage("more"), SystemMessage("late")
TAKES_ONE_IN_PLACE = "claude-opus-4-8"


@pytest.fixture(scope="module")
def sent():
    with Providers(strict=False) as server:

        def send(adapter, history, model="m"):
            CLIENTS[adapter](server, model=model).invoke(history)
            return server.requests[-1].history

        yield send


def verdict(history):
    views, pairing = view_of(history), Pairing()
    for view in views:
        pairing.add(view)
    [objection] = objections(views, pairing.faults())
    return objection.verdict


def roles(turns):
    return [turn["role"] for turn in turns]


def test_a_lone_system_message_in_mid_history_is_moved_to_the_front_or_dropped(sent):
    history = [ASK, LATE, REPLY, MORE]
    assert "moves it to the front" in verdict(history) and "reject" not in verdict(history)
    assert roles(sent("anthropic", history)) == ["user", "assistant", "user"]
    assert "Gemini adapter drops it" in verdict(history)
    assert roles(sent("gemini", history)) == ["user", "model", "user"]
    assert "system" in roles(sent("anthropic", history, TAKES_ONE_IN_PLACE))


def test_a_second_system_message_stops_the_anthropic_adapter(sent):
    history = [SystemMessage("first"), ASK, LATE, REPLY, MORE]
    assert "Anthropic adapter raises an error, unless" in verdict(history)
    with pytest.raises(ValueError, match="non-consecutive"):
        sent("anthropic", history)
    assert "system" in roles(sent("anthropic", history, TAKES_ONE_IN_PLACE))
    assert roles(sent("gemini", history)) == ["user", "model", "user"]


def test_an_empty_ai_message_is_dropped_for_anthropic_and_sent_to_gemini(sent):
    history = [ASK, AIMessage(""), MORE]
    assert verdict(history).startswith("Gemini rejects") and "Anthropic adapter drops" in verdict(history)
    assert "assistant" not in roles(sent("anthropic", history))
    assert sent("gemini", history)[1] == {"role": "model", "parts": [{"text": ""}]}


@pytest.mark.filterwarnings("ignore:HumanMessage with empty")
def test_an_empty_human_message_is_sent_to_anthropic_and_dropped_for_gemini(sent):
    history = [ASK, REPLY, HumanMessage("")]
    assert verdict(history).startswith("Anthropic rejects") and "Gemini adapter drops" in verdict(history)
    assert sent("anthropic", history)[-1] == {"role": "user", "content": ""}
    assert roles(sent("gemini", history)) == ["user", "model"]


@pytest.mark.parametrize(
    ("history", "said", "to_gemini"),
    [
        ([ASK, asks("c"), MORE], "Anthropic and Gemini reject", ["ask", "functionCall", "more"]),
        ([ASK, answers("c"), MORE], "Gemini adapter drops the result", ["ask", "more"]),
        ([ASK, asks("c"), MORE, answers("c")], "moves the result up", ["ask", "functionCall", "found", "more"]),
        ([ASK, asks("c"), answers("c"), answers("c", "again")], "drops the second", ["ask", "functionCall", "found"]),
    ],
)
def test_only_the_gemini_adapter_mends_a_broken_pair(sent, history, said, to_gemini):
    def words(turns):
        text = json.dumps(turns)
        found = [word for word in ("ask", "functionCall", "found", "again", "more") if f'"{word}"' in text]
        return sorted(found, key=lambda word: text.index(f'"{word}"'))

    assert said in verdict(history)
    assert words(sent("gemini", history)) == to_gemini
    as_given = [message.content for message in history if message.content]
    assert words(sent("anthropic", history)) == words(sent("chat", history)) == as_given
