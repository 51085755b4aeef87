"""After each kind of edit, what the real adapters put on the wire."""

import json
from functools import partial

import pytest
from langchain_core.messages import AIMessageChunk

import statereel
from statereel.checks.repairs import repairs_for
from statereel.demos import calculator
from statereel.execution.actions import perform
from statereel.execution.session import Session
from statereel.model.requests import ApplyEdit, Cursor, Edit
from statereel.storage import Store
from tests.support.graphs import chain, last
from tests.support.providers import ANSWER, CLIENTS, THOUGHT, Providers, Reply

ADAPTERS = {
    **CLIENTS,
    **{f"{name}, standard blocks": partial(client, output_version="v1") for name, client in CLIENTS.items()},
    "responses, v0": partial(CLIENTS["responses"], output_version="v0"),
}


class Trial:
    def __init__(self, adapter, server):
        self.server = server
        self.graph = calculator.graph(ADAPTERS[adapter](server))
        self.run = statereel.run(self.graph, prompt="Add twelve and eight.")
        assert self.run.status == "done", self.run.error
        server.reply = Reply(ANSWER)
        self.messages = last(self.run)["messages"]
        self.untouched = self.sent(self.run.edit(append="Next.", at=2))

    def edit(self, edit, at=None):
        """As the app's editor does, which can change a call's arguments."""
        with Store() as store:
            made = perform(Session(store, graph=self.graph), ApplyEdit(Cursor(self.run.id, at), edit))
        return statereel.load(made.id, self.graph)

    def sent(self, edited):
        """The history that the model gets next, as JSON text in which a call's arguments read alike everywhere."""
        done = edited.invoke(replay="none") if edited.snapshots[-1].next else edited.invoke(prompt="Next.")
        assert done.status == "done", done.error
        return json.dumps(self.server.requests[-1].history).replace('\\"', '"').replace(" ", "")


def squeezed(text):
    return text.replace(" ", "")


@pytest.fixture(params=ADAPTERS)
def trial(request):
    with Providers() as server:
        yield Trial(request.param, server)


def test_changed_arguments_are_the_only_ones_sent(trial):
    request = trial.messages[1]
    calls = [request["tool_calls"][0] | {"args": {"a": 5, "b": 8}}]
    by_form = trial.edit(Edit("replace", id=request["id"], value={"tool_calls": calls}), at=1)
    by_raw_json = trial.run.edit({"messages": [request | {"tool_calls": calls}]}, at=1)
    for edited in (by_form, by_raw_json):
        assert '"a":12' not in json.dumps(last(edited)).replace('\\"', '"').replace(" ", "")
        sent = trial.sent(edited)
        assert sent.count('"a":5') == 1 and '"a":12' not in sent and "13" in sent
        assert ("c2lnbmVk" in sent) == ("c2lnbmVk" in trial.untouched)


def test_changed_text_is_sent_and_signatures_survive(trial):
    for position, old in enumerate(("Add twelve and eight.", THOUGHT, '"20"', ANSWER)):
        sent = trial.sent(trial.run.edit(replace=(trial.messages[position]["id"], "Rewritten."), at=3))
        assert sent.count("Rewritten.") == 1 and squeezed(old) not in sent and '"a":12' in sent
        assert ("c2lnbmVk" in sent) == ("c2lnbmVk" in trial.untouched)


def test_appended_messages_are_sent(trial):
    call = {"type": "ai", "tool_calls": [{"name": "calculator", "args": {"a": 1, "b": 2}, "id": "mine"}]}
    result = {"type": "tool", "content": "Forged.", "tool_call_id": "mine", "name": "calculator"}
    sent = trial.sent(trial.run.edit(append="One more.").edit(append=call).edit(append=result))
    assert sent.index("Onemore.") < sent.index('"a":1,') < sent.index("Forged.")


def test_what_is_removed_is_not_sent(trial):
    assert squeezed(ANSWER) not in trial.sent(trial.run.edit(remove=trial.messages[3]["id"], at=3))
    emptied = trial.sent(trial.edit(Edit("remove_all"), at=3))
    assert "Next." in emptied and "twelve" not in emptied and "calculator" not in emptied.replace("thecalculator", "")


def test_a_call_that_a_repair_removes_is_not_sent_in_any_form(trial):
    broken = trial.run = trial.run.edit(remove=trial.messages[2]["id"])
    placeholder, removal = repairs_for(broken, broken.snapshots[-1], "messages")
    at = len(broken.snapshots) - 1
    assert "Noresultwasrecorded" in trial.sent(trial.edit(placeholder.edit, at))
    sent = trial.sent(trial.edit(removal.edit, at))
    assert '"a":12' not in sent and squeezed(THOUGHT) in sent


def test_a_streamed_call_has_no_stale_copy():
    block = {"type": "tool_use", "id": "c", "name": "add", "input": {}, "partial_json": '{"a": 12}', "index": 0}
    chunk = {"name": "add", "args": '{"a": 12}', "id": "c", "index": 0}
    run = statereel.run(chain(a=lambda s: {"value": 1}), {})
    streamed = AIMessageChunk([block], id="m", tool_call_chunks=[chunk])
    [message] = last(run := run.edit({"messages": [streamed]}))["messages"]
    edited = run.edit({"messages": [message | {"tool_calls": [{"name": "add", "args": {}, "id": "c"}]}]})
    assert "12" not in json.dumps(last(edited)["messages"][0]["content"])
