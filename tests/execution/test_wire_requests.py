"""What each provider's real client sends for a changed request: the recorded body, with only that change."""

import json

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

import statereel
from tests.support.named_models import asking, calculator, search
from tests.support.provider_protocols import PROTOCOLS
from tests.support.providers import CLIENTS, Reply

# Where each body has its parameters, and what it calls the limit on tokens.
SETTINGS = {"gemini": "generationConfig", "ollama": "options"}
LIMITS = {
    "chat": ("max_tokens", "max_completion_tokens"),
    "responses": ("max_tokens", "max_output_tokens"),
    "anthropic": ("max_tokens", "max_tokens"),
    "gemini": ("max_output_tokens", "maxOutputTokens"),
    "ollama": ("num_predict", "num_predict"),
}


class Recorded:
    """A run of one model call. Its history has a real reply of that client, with signed reasoning and two calls."""

    def __init__(self, server, client, system="Be brief.", **options):
        self.server, self.client = server, client
        self.model = CLIENTS[client](server, temperature=0.5, **options).bind_tools(
            [calculator, search], tool_choice="auto"
        )
        server.reply = Reply("Looking.", [("search", {"query": "owls"}), ("calculator", {"a": 1, "b": 2})], "Hm.")
        self.system, self.calls = SystemMessage(system), self.model.invoke("Hi").model_copy(update={"id": "calls"})
        first, second = (call["id"] for call in self.calls.tool_calls)
        self.history = [
            HumanMessage("First question", id="first"),
            self.calls,
            ToolMessage("No birds", tool_call_id=first, name="search", id="found"),
            ToolMessage("Three", tool_call_id=second, name="calculator", id="sum"),
            HumanMessage("Last question", id="last"),
        ]
        server.reply = Reply("Done.")
        graph = asking(lambda messages: self.model.invoke([self.system, *messages]))
        self.run = statereel.run(graph, {"messages": self.history})
        assert self.run.status == "done", self.run.error
        self.body = server.requests[-1].body

    def sent(self, **change):
        """Returns the body that a change gives. Sending again and rerunning must agree on it."""
        self.server.requests.clear()
        assert self.run.resend(**change)["error"] is None
        assert self.run.invoke(at=1, call=0, **change).error is None
        resent, rerun = (request.body for request in self.server.requests)
        assert resent == rerun
        return resent

    def with_text(self, old, new):
        assert old in json.dumps(self.body)
        return json.loads(json.dumps(self.body).replace(old, new))

    def by_hand(self, messages, model=None):
        """Returns the body that the client sends for these messages, without statereel."""
        (model or self.model).invoke(messages)
        return self.server.requests[-1].body


@pytest.fixture(params=CLIENTS)
def recorded(request, providers):
    return Recorded(providers, request.param)


def test_a_change_of_text_changes_only_that_text(recorded):
    assert recorded.sent() == recorded.body
    assert recorded.sent(system="Be wordy.") == recorded.with_text("Be brief.", "Be wordy.")
    for old in ("First question", "Looking.", "No birds", "Add two numbers.", "owls"):
        assert recorded.sent(rewrite=(old, "Something else")) == recorded.with_text(old, "Something else"), old
    assert recorded.sent() == recorded.body, "a change stayed in the graph's own objects"
    with pytest.raises(statereel.Refused, match="nothing to replace"):
        recorded.run.resend(rewrite=("Hm.", "Signed reasoning is not a text."))


def without(value, is_unwanted):
    """Returns JSON data without the innermost items of its lists that are unwanted."""
    if isinstance(value, dict):
        return {key: without(part, is_unwanted) for key, part in value.items()}
    if not isinstance(value, list):
        return value
    return [item for item in (without(item, is_unwanted) for item in value) if not is_unwanted(json.dumps(item))]


def test_a_dropped_message_takes_its_call_or_its_results_with_it(recorded):
    system, (first, _, _, _, last) = recorded.system, recorded.history
    assert recorded.sent(system="") == recorded.sent(drop_message="system") == recorded.by_hand(recorded.history)
    assert recorded.sent(drop_message="last") == recorded.by_hand([system, *recorded.history[:-1]])
    assert recorded.sent(drop_message="calls") == recorded.by_hand([system, first, last])
    history = PROTOCOLS[recorded.client].history
    for message, marks in {"found": ("owls", "No birds"), "sum": ('"calculator"', "Three")}.items():
        left = without(recorded.body[history], lambda text, marks=marks: any(mark in text for mark in marks))
        assert recorded.sent(drop_message=message) == recorded.body | {history: left}
    recorded.sent(drop_message=["found", "sum"])
    turns = recorded.server.requests[-1].turns
    assert [(turn.text, turn.calls) for turn in turns if turn.role in ("assistant", "tool")] == [("Looking.", [])]


def test_dropping_one_tool_or_all(recorded):
    messages, bare = [recorded.system, *recorded.history], recorded.model.bound
    assert recorded.sent(drop_tool="search") == recorded.by_hand(
        messages, bare.bind_tools([calculator], tool_choice="auto")
    )
    assert recorded.sent(drop_tool=["search", "calculator"]) == recorded.by_hand(messages, bare)


def test_setting_and_removing_a_parameter(recorded):
    def with_settings(**settings):
        body = json.loads(json.dumps(recorded.body))
        place = body.get(SETTINGS.get(recorded.client), body)
        for name, value in settings.items():
            place.pop(name) if value is None else place.update({name: value})
        return body

    assert recorded.sent(param={"temperature": 0}) == with_settings(temperature=0)
    assert recorded.sent(param={"temperature": None}) == with_settings(temperature=None)
    own_name, on_the_wire = LIMITS[recorded.client]
    for name in {own_name, "max_tokens"}:
        assert recorded.sent(param={name: 9}) == with_settings(**{on_the_wire: 9})
    assert recorded.sent() == recorded.body


@pytest.mark.parametrize("client", ["chat", "anthropic"])
def test_a_dropped_tool_is_not_forced(providers, client):
    model = CLIENTS[client](providers).bind_tools([calculator, search], tool_choice="search")
    run = statereel.run(asking(model.invoke), prompt="Hi")
    assert run.resend(drop_tool="search")["error"] is None
    assert "search" not in json.dumps(providers.requests[-1].body)


def test_cache_control_is_kept(providers):
    marked = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    recorded = Recorded(providers, "anthropic", system=[{"type": "text", "text": "You help."}, marked])
    assert recorded.sent(rewrite=("brief", "wordy")) == recorded.with_text("brief", "wordy")
    assert recorded.sent(system="New.") == recorded.body | {"system": [marked | {"text": "New."}]}


def test_a_history_that_the_provider_keeps_does_not_hide_a_change(providers):
    recorded = Recorded(providers, "responses")
    providers.strict = False  # it keeps no history, so it would miss the calls that the results answer
    keeping = CLIENTS["responses"](providers, use_previous_response_id=True)
    recorded.run = statereel.run(asking(keeping.invoke), {"messages": recorded.history})
    assert "previous_response_id" in providers.requests[-1].body
    body = recorded.sent(rewrite=("First question", "Something else"))
    assert "previous_response_id" not in body and "Something else" in json.dumps(body)
