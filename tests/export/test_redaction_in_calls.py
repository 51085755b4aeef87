"""What is kept from inside a node obeys masking and redaction, and a reel with it opens again."""

import gzip
import logging
import shlex
from base64 import b64encode
from dataclasses import replace
from typing import Annotated
from urllib.parse import quote_plus

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as as_tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import InjectedState, ToolNode

import statereel
from statereel.codec.encoder import Encoder
from statereel.export import FORMATS, ScrubOptions, reel_writer, script
from statereel.export.redaction.scrub import scrubbed
from statereel.importers import sources
from statereel.importers.reel_reader import read_reel, unpack
from statereel.model.calls import Decided, Effect, HttpCall, Miss, ModelCall, Printed, Raised, ToolRun
from statereel.model.misses import miss_failure
from statereel.model.records import Outcome, PendingTasks, Task, UnfinishedStep
from statereel.storage import Store
from tests.export.test_redaction import exports
from tests.support.exports import unpacked
from tests.support.graphs import chain

KEY = "sk-Abc123def456ghi789jkl"
PRIVATE = "Mallory Quince of Ulm"


def recorded(text=""):
    """A stored run whose field `question` holds this text."""
    run = statereel.run("qa", {"question": text or "What is a reducer?"})
    with Store() as store:
        run = store.load(run.id)
        run.snapshots = list(run.snapshots)
    encoder = Encoder(run.table)
    return run, lambda value: encoder.put(value, "planted")


def stop(run, miss):
    failure = miss_failure(run, miss)
    last = len(run.snapshots) - 1
    run.unfinished_steps.append(
        UnfinishedStep(last, [PendingTasks(last, [Task("agent", error=failure)])], error=failure, miss=miss)
    )
    run.outcome = Outcome("stopped", error=failure)


def plant(run, put, place, text):
    tool, model = ToolRun("lookup", args=put({})), ModelCall("tiny", put([]))
    said = put(f"It is {text}.")
    on_model = {"params": put({"user": text}), "reply": put(AIMessage(text))}
    on_model["chunks"] = put([{"content": text}])
    post = HttpCall("shop.test", put({"method": "POST", "url": "https://shop.test/", "headers": {}}))
    sides = {
        "url": {"url": f"https://shop.test/?q={quote_plus(text)}"},
        "headers": {"headers": {"x-for": text}},
        "json": {"json": {"to": [text]}},
        "form": {"form": [["to", text]]},
        "text": {"text": f"<p>{text.replace(' ', '&nbsp;')}</p>"},
    }
    on_tool = {
        "args": put({"who": text}),
        "result": said,
        "error": Raised("ValueError", f"No {text}"),
        "offered": {"who": said},
        "read": {"files": said},
        "sent": [("files", said)],
        "answers": [said],
        "question": said,
    }
    asking = replace(tool, args=put({"who": text}))
    misses = {
        "wanted": Miss("agent", asking, "differs", tool),
        "nearest": Miss("agent", tool, "differs", replace(asking, result=said)),
        "changed": Miss("agent", tool, "reads", tool, {"files": (said, None)}),
        "command": Miss("agent", Effect("process", "mail", f"mail {shlex.quote(text)}")),
        "decided": Miss("agent", tool, decided=[Decided("typed", replace(tool, result=said))]),
    }
    task = run.snapshots[1].tasks[0]
    if place in on_model:
        task.calls.append(replace(model, **{place: on_model[place]}))
    elif place in on_tool:
        task.tools.append(replace(tool, **{place: on_tool[place]}))
    elif place in sides:
        task.requests.append(replace(post, request=put(run.view(post.request) | sides[place])))
    elif place == "response":
        task.requests.append(replace(post, response=put({"status": 200, "headers": [["to", text]], "text": text})))
    elif place == "details":
        task.tools.append(replace(tool, error=Raised("ValueError", "No", details=put({"args": [text]}))))
    elif place in misses:
        stop(run, misses[place])
    else:
        task.printed.append(Printed(place, said))


PLACES = (
    "params reply args result error offered read sent answers question wanted nearest changed decided stdout log "
    "chunks url headers json form text response details command"
)


def written(run, scrub):
    """The whole text of each format. The reel is opened again on the way."""
    clean = scrubbed([run], scrub)
    texts = {}
    for suffix, kind in FORMATS.items():
        if suffix == ".csv":  # it holds only experiments
            continue
        content = kind.write(clean.runs)
        data = content if isinstance(content, bytes) else b"".join(content)
        texts[suffix] = unpacked(data, suffix)
        if suffix == ".reel":
            read_reel(unpack(data, "a.reel"), "a.reel")
    return texts, clean


@pytest.mark.parametrize("place", PLACES.split())
def test_a_key_or_a_copy_of_a_redacted_field_leaves_every_format(place):
    run, put = recorded(PRIVATE)
    plant(run, put, place, f"{KEY} and {PRIVATE}")
    assert KEY in written(run, ScrubOptions(mask=False))[0][".reel"]
    texts, clean = written(run, ScrubOptions(redact=["question"]))
    assert [suffix for suffix, text in texts.items() if KEY in text or "Quince" in text] == []
    assert clean.warnings == []


@pytest.mark.parametrize(
    ("body", "choices"),
    [
        (b"\xff" + KEY.encode(), ScrubOptions()),
        (KEY.encode("utf-16"), ScrubOptions()),
        (gzip.compress(PRIVATE.encode() * 50, mtime=0), ScrubOptions(redact=["question"])),
    ],
    ids=["binary", "utf-16", "packed"],
)
def test_a_body_that_is_not_text_is_searched_for_keys_and_left_out(body, choices):
    run, put = recorded(PRIVATE)
    encoded = b64encode(body).decode()
    request = put({"method": "POST", "url": "https://shop.test/", "headers": {}, "base64": encoded})
    response = put({"status": 200, "reason": "OK", "headers": [], "base64": encoded})
    run.snapshots[1].tasks[0].requests.append(HttpCall("shop.test", request, response))
    assert encoded in written(run, ScrubOptions(mask=False))[0][".reel"]
    texts, clean = written(run, choices)
    assert [suffix for suffix, text in texts.items() if encoded[8:24] in text] == []
    assert "https://shop.test/" in texts[".reel"] and "Left out 2 HTTP body(s)" in " ".join(clean.done)


def test_a_key_in_the_chunks_of_a_stream_that_broke_off_is_masked():
    run, put = recorded()
    chunks = put([{"content": KEY[at : at + 2]} for at in range(0, len(KEY), 2)])
    run.snapshots[1].tasks[0].calls.append(ModelCall("tiny", put([]), chunks=chunks, was_left=True))
    assert '"kl\\' in written(run, ScrubOptions(mask=False))[0][".reel"]
    texts, clean = written(run, ScrubOptions())
    assert '"kl\\' not in texts[".reel"] and "Masked 1" in clean.done[0]


def test_a_redacted_field_leaves_a_miss_and_its_diff_however_short_its_value():
    run, put = recorded()
    tool = ToolRun("lookup", args=put({}), offered={"text": put("Qz")})
    stop(run, Miss("agent", tool, "reads", tool, {"question": (put("Qz"), put("Zq"))}))
    assert '- "Qz"' in run.error.message
    texts, clean = written(run, ScrubOptions(redact=["question"]))
    assert [suffix for suffix, text in texts.items() if 'Qz"' in text or 'Qz\\"' in text] == []
    assert "what the tool reads has changed" in clean.runs[0].error.message


def test_a_password_that_is_a_plain_word_leaves_the_diff_of_a_miss():
    run, put = recorded()
    before, after = (ToolRun("log_in", args=put({"password": word, "port": len(word)})) for word in ("otter", "walrus"))
    stop(run, Miss("agent", after, "differs", before))
    texts, clean = written(run, ScrubOptions())
    assert not any("walrus" in text or "otter" in text for text in texts.values())
    assert "port\n    - 5\n    + 6" in clean.runs[0].error.message


def test_what_a_tool_wrote_to_a_redacted_field_is_found_elsewhere_though_it_never_reached_the_state():
    run, put = recorded()
    task = run.snapshots[1].tasks[0]
    task.tools.append(ToolRun("draft", sent=[("question", put(PRIVATE))], result=put(f"Saved {PRIVATE}")))
    assert not any("Quince" in text for text in written(run, ScrubOptions(redact=["question"]))[0].values())


def test_a_short_copy_that_stays_in_a_miss_is_named():
    run, put = recorded("Qz")
    stop(run, Miss("agent", ToolRun("lookup", args=put({"who": "Qz"}))))
    [warning] = scrubbed([run], ScrubOptions(redact=["question"])).warnings
    assert "a call that had no recorded answer" in warning


def test_a_reel_names_no_code_and_no_run_of_this_machine(monkeypatch):
    run, _ = recorded()
    local = statereel.run("counter").id
    first = run.invocations[0]
    first.answers_from, first.watched, first.target.is_programs = local, True, True
    text = unpacked(reel_writer.write([run]), ".reel")
    assert local not in text and "is_programs" not in text and first.target.location not in text

    monkeypatch.setattr(reel_writer, "records_in", lambda *_: [])  # as another program might write it
    with Store() as store:
        [opened] = sources.open_bytes(store, reel_writer.write([run]), "a.reel").runs
    assert (opened.invocations[0].answers_from, opened.invocations[0].target, opened.is_traced) == (None, None, False)


def test_a_script_says_where_it_calls_for_real_what_the_run_did_not():
    run, put = recorded()
    assert b"for real" not in script.write([run])
    run.snapshots[1].tasks[0].tools.append(ToolRun("refund\nimport os", result=put("Done"), answered="typed"))
    notice = "# The run used typed answers for 'refund\\nimport os'. The script calls them for real.\ninvoke("
    assert notice in script.write([run]).decode()


def test_a_real_recording_and_its_miss_are_cleaned():
    @as_tool
    def look_up(who: str, state: Annotated[dict, InjectedState]) -> str:
        """Finds a customer."""
        print(f"Asking for {who} with {KEY}")
        logging.getLogger("shop").warning("No card for %s", state["customer"])
        return f"{who} is known"

    class Shop(MessagesState):
        customer: str

    def ask(state):
        call = {"name": "look_up", "args": {"who": state["customer"]}, "id": "c1"}
        model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=[call])]))
        return {"messages": [model.invoke(f"Who is {state['customer']}?")]}

    graph = chain(Shop, ask=ask, tools=ToolNode([look_up]))
    run = statereel.run(graph, {"customer": PRIVATE})
    missed = run.edit({"customer": "Born 1990-01-02 in Aue"}, at=0).invoke(replay="all")
    assert "Aue" in missed.error.message
    for suffix, text, made in exports(missed, redact=["customer"]):
        assert [word for word in (KEY, "Quince", "in Aue") if word in text] == [], suffix
        assert made.warnings == []
        if suffix == ".reel":
            assert "Asking for [redacted] with " in text and "No card for [redacted]" in text
            assert len(read_reel(unpack(made.data, "a.reel"), "a.reel")) == 2
