"""Continuing with recorded answers, and replaying a whole run. Each test counts what was really called."""

import asyncio
import itertools
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import BaseChatModel, FakeListLLM
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt

import statereel
from statereel.demos import DEMO_NAMES
from statereel.errors import Refused
from tests.recording.test_against_langgraph import STAGES, UPDATES, build, recorded
from tests.support.features import agent, needs
from tests.support.graphs import State, asks, chain, last, said

real = Counter()
numbers = itertools.count(1)


@pytest.fixture(autouse=True)
def nothing_called_yet():
    real.clear()


class Model(BaseChatModel):
    """Calls the tools that the last human message names, as in "refund 5; poll". It never says the same twice."""

    @property
    def _llm_type(self):
        return "wordy"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[{"name": getattr(item, "name", None) or item.__name__} for item in tools])

    def _generate(self, messages, *arguments, **options):
        real["model"] += 1
        wanted = [part.split() for part in messages[-1].content.split(";")] if messages[-1].type == "human" else []
        calls = [
            {
                "name": name,
                "args": {"n": int(rest[0])} if rest and rest[0].isdigit() else {},
                "id": f"call_{uuid.uuid4().hex}",
            }
            for name, *rest in wanted
            if {"name": name} in options.get("tools", ())
        ]
        reply = AIMessage(f"reply {next(numbers)} to {messages[-1].content}", tool_calls=calls)
        reply.usage_metadata = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, *arguments, **options):
        for word in self._generate(messages).generations[0].text.split(" "):
            yield ChatGenerationChunk(message=AIMessageChunk(word + " "))


@tool
def refund(n: int) -> str:
    """Pays money back."""
    real["refund"] += 1
    return f"refund {next(numbers)} of {n}"


@tool
def poll() -> str:
    """Says something else each time."""
    real["poll"] += 1
    return f"poll {next(numbers)}"


def shop(*more, **options):
    return agent(Model(), [refund, poll, *more], **options)


def marks(run):
    return [(call["kind"], call["answered"]) for snapshot in run.snapshots for call in snapshot.calls]


def in_a_node(work):
    return chain(work=lambda state: {"value": work(state)}).compile()


def miss_of(run):
    assert (run.status, run.error.type) == ("stopped", "ReplayMiss"), run.error
    return run.miss_at(len(run.snapshots) - 1)


def test_calls_are_recorded_and_their_messages_are_stored_once():
    run = statereel.run(shop(name="clerk"), prompt="refund 5")
    [model], [paid], _ = (snapshot.calls for snapshot in run.snapshots[1:])
    assert said(model["request"]) == ["refund 5"] and len(model["request"]["tools"]) == 2
    assert (model["kind"], model["replayed"], model["usage"]["total_tokens"]) == ("model", False, 5)
    assert (paid["name"], paid["node"], paid["request"]) == ("refund", "tools", {"n": 5})
    history = last(run)["messages"]
    assert (model["response"], paid["response"]["content"]) == (history[1], history[2]["content"])
    kept = {ref for ref, node in run.table.nodes.items() if node.kind == "message"}
    written = [write.value for item in run.snapshots for change in item.changes for write in change.writes]
    assert kept <= run.table.reachable([run.invocations[0].input, *written, run.snapshots[-1].state["messages"]])


def test_a_reply_that_the_node_changes_is_recorded_as_it_came():
    def shout(state):
        reply = Model().invoke("hi")
        reply.content = reply.content.upper()
        return {"messages": [reply]}

    run = statereel.run(chain(shout=shout).compile(), {"value": 0})
    assert run.snapshots[1].calls[0]["response"]["content"].startswith("reply")
    assert run.replay().report == ""


def test_an_edit_and_three_reruns_refund_once():
    run = statereel.run(shop(), prompt="refund 5")
    edited = run.edit(replace=(last(run)["messages"][0]["id"], "refund 5; please"), at=0)
    reruns = [edited.invoke(at=1, replay="tools") for _ in range(3)]
    assert real == {"refund": 1, "model": 8}
    assert {said(last(again))[2] for again in reruns} == {said(last(run))[2]}
    assert marks(reruns[-1]) == [("model", "live"), ("tool", "recorded"), ("model", "live")]
    assert not reruns[-1].findings


@pytest.mark.parametrize(
    ("mode", "live", "called"),
    [
        ("all", [], {}),
        ("tools", [], {"model": 2}),
        ("tools", ["refund"], {"model": 2, "refund": 1}),
        ("models", [], {"refund": 1}),
    ],
)
def test_what_is_named_is_not_called(mode, live, called):
    run = statereel.run(shop(), prompt="refund 5")
    real.clear()
    again = run.invoke(at=0, replay=mode, live=live)
    assert real == called
    assert again.status == ("stopped" if mode == "models" else "done")  # the model is sent another result


def test_repeated_and_parallel_calls_each_get_their_own_answer_and_one_more_gets_none():
    run = statereel.run(shop(), prompt="poll; poll; poll").invoke(prompt="poll")
    real.clear()
    again = run.replay()
    assert (again.report, real, said(last(again))) == ("", {}, said(last(run)))
    assert said(last(run.invoke(at=4, replay="all"))) == said(last(run))
    assert miss_of(run.invoke(prompt="poll", replay="tools")).reason == "repeated"
    assert "poll" not in real


def test_parallel_workers_with_one_request_keep_their_own_replies():
    builder = StateGraph(State).add_node("worker", lambda state: {"log": [Model().invoke("go").content]})
    graph = builder.add_conditional_edges(START, lambda state: [Send("worker", {})] * 8).compile()
    run = statereel.run(graph, {"value": 0})
    assert [run.replay().report for _ in range(3)] == [""] * 3 and real["model"] == 8


async def joined(stream):
    return "".join([chunk.content async for chunk in stream])


WAYS = {
    "invoke": lambda: Model().invoke("hi").content,
    "ainvoke": lambda: asyncio.run(Model().ainvoke("hi")).content,
    "batch": lambda: [reply.content for reply in Model().batch(["a", "b"])],
    "stream": lambda: sum(Model().stream("hi"), AIMessageChunk("")).content,
    "astream": lambda: asyncio.run(joined(Model().astream("hi"))),
    "other callbacks": lambda: Model().invoke("hi", {"callbacks": []}).content,
    "a bare thread": lambda: (
        ThreadPoolExecutor().submit(lambda: [Model().invoke("hi").content, poll.invoke({})]).result()
    ),
    "a text model": lambda: FakeListLLM(responses=[f"text {next(numbers)}"]).invoke("hi"),
    "tool.run": lambda: refund.run({"n": 1}),
    "tool.ainvoke": lambda: asyncio.run(refund.ainvoke({"n": 1})),
    "events": pytest.param(
        lambda: Model().stream_events("hi", version="v3").output.text,
        marks=needs("langchain_core.language_models._compat_bridge", "message_to_events"),
    ),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_way_to_call_is_replayed(way):
    run = statereel.run(in_a_node(lambda state: way()), {"value": 0})
    real.clear()
    again = run.replay()
    assert (run.status, again.report, real, last(again)) == ("done", "", {}, last(run))
    assert {mark for _, mark in marks(again)} == {"recorded"}


def with_tools(*tools, **options):
    builder = StateGraph(State).add_node(
        "model", lambda state: {"messages": [Model().bind_tools(tools).invoke(state["messages"])]}
    )
    builder.add_node("tools", ToolNode(tools, **options)).add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition)


def test_a_tool_that_reads_state_matches_only_while_that_is_the_same():
    @tool
    def look(state: Annotated[dict, InjectedState]) -> str:
        """Reads one field."""
        real["look"] += 1
        return f"saw {state['value']}"

    run = statereel.run(with_tools(look), {"value": 1, "other": 1}, prompt="look")
    assert run.edit({"other": 2}, at=1).invoke(replay="tools").status == "done"
    changed = run.edit({"value": 2}, at=1).invoke(replay="tools")
    assert (miss_of(changed).reason, list(miss_of(changed).changed), real["look"]) == ("reads", ["value"], 1)
    assert said(last(changed.invoke(on_miss="live")))[2] == "saw 2"


@needs("langgraph.prebuilt", "ToolRuntime")
def test_a_tool_that_reads_the_context_matches_only_while_that_is_the_same():
    run = statereel.run("greeter")
    assert run.invoke(at=0, replay="all").status == "done"
    assert list(miss_of(run.invoke(at=0, replay="all", context={"user_name": "Ada"})).changed) == ["context"]


def test_a_tools_command_store_put_and_error_are_given_again():
    class Declined(Exception):
        pass

    @tool
    def hand_on(state: Annotated[dict, InjectedState], id: Annotated[str, InjectedToolCallId]) -> Command:
        """Returns the whole history, as a handoff does."""
        real["hand_on"] += 1
        get_store().put(("notes",), "last", {"n": next(numbers)})
        return Command(update={"messages": [*state["messages"], ToolMessage("on", tool_call_id=id)], "other": 7})

    @tool
    def fail() -> str:
        """Raises."""
        real["fail"] += 1
        raise ConnectionError("no line")

    builder = with_tools(hand_on, fail, refund, handle_tool_errors=(ConnectionError, ValueError, Exception))
    builder.add_node("recall", lambda state: {"value": get_store().get(("notes",), "last").value}).add_edge(
        "tools", "recall"
    )
    store = InMemoryStore()
    run = statereel.run(builder.compile(store=store), prompt="hand_on").invoke(prompt="fail; refund")
    store.delete(("notes",), "last")
    real.clear()
    again = run.replay()
    assert (again.report, real, store.search(("notes",))) == ("", {}, [])
    assert len(last(again)["messages"]) == len(last(run)["messages"]) and "no line" in said(last(again))[6]


def test_a_tool_that_asks_asks_again_and_another_answer_misses():
    @tool
    def pay(n: int) -> str:
        """Asks first."""
        answer = interrupt(f"Pay {n}?")
        real["pay"] += 1
        return f"{answer} {next(numbers)}"

    run = statereel.run(shop(pay), prompt="pay 5").invoke(resume="yes")
    assert run.replay().report == ""
    asking = run.invoke(at=0, replay="all")
    assert [item["value"] for item in asking.interrupts] == ["Pay 5?"]
    assert said(last(asking.invoke(resume="yes", replay="all"))) == said(last(run))
    refused = asking.invoke(at=1, resume="no", replay="tools")
    assert (miss_of(refused).reason, real["pay"]) == ("reads", 1)
    assert said(last(refused.invoke(on_miss="live")))[2].startswith("no")


def test_a_subagent_in_a_tool_is_skipped_or_entered():
    inner = shop()

    @tool
    def expert() -> str:
        """Asks a subagent."""
        real["expert"] += 1
        return inner.invoke({"messages": [HumanMessage("refund 5")]})["messages"][-1].content

    run = statereel.run(shop(expert), prompt="expert")
    real.clear()
    assert (run.replay().report, real) == ("", {})
    entered = run.replay(live=["expert"])
    assert (entered.report, real, len(entered.snapshots)) == ("", {"expert": 1}, len(run.snapshots))
    within = next(item.index for item in run.snapshots if item.path and item.next == ["tools"])
    asking = run.invoke(at=within, replay="all")
    assert (miss_of(asking).reason, real) == ("enters", {"expert": 1})
    from_within = asking.invoke(on_miss="live")
    assert (said(last(from_within)), real) == (said(last(run)), {"expert": 2})
    assert from_within.replay().report == ""


def catching(kind):
    def work(state):
        try:
            return refund.invoke({"n": state["value"]})
        except kind:
            return refund.invoke({"n": 0})

    return in_a_node(work)


def swallowing(state):
    try:
        return refund.invoke({"n": state["value"]})
    except BaseException:
        return "went on without"


def with_plain_fallback(state):
    try:
        return refund.invoke({"n": state["value"]})
    except Exception:
        real["plain code"] += 1


STUBBORN = {
    "except Exception": lambda: in_a_node(with_plain_fallback),
    "except BaseException": lambda: catching(BaseException),
    "swallowed": lambda: in_a_node(swallowing),
    "fallbacks": lambda: in_a_node(lambda state: Model().with_fallbacks([Model()]).invoke(str(state["value"])).content),
    "with_retry": lambda: in_a_node(lambda state: refund.with_retry().invoke({"n": state["value"]})),
    "retry policy": lambda: (
        StateGraph(State)
        .add_node("work", lambda state: {"other": refund.invoke({"n": state["value"]})}, retry_policy=RetryPolicy())
        .add_edge(START, "work")
        .compile()
    ),
}


@pytest.mark.parametrize("make", STUBBORN.values(), ids=STUBBORN)
def test_a_miss_never_falls_through(make):
    run = statereel.run(make(), {"value": 1})
    real.clear()
    missed = run.edit({"value": 2}, at=0).invoke(replay="all")
    assert (miss_of(missed).node, real, len(missed.snapshots)) == ("work", {}, 2)
    assert missed.invoke(on_miss="live").status == "done" and sum(real.values()) == 1


@needs("langchain.agents.middleware", "ToolRetryMiddleware")
def test_a_miss_passes_an_agents_retry_and_fallback_middleware():
    from langchain.agents.middleware import ModelFallbackMiddleware, ToolRetryMiddleware

    graph = shop(middleware=[ToolRetryMiddleware(), ModelFallbackMiddleware(Model())])
    run = statereel.run(graph, prompt="hello")
    assert miss_of(run.invoke(prompt="refund 1", replay="tools")).reason == "nothing"
    assert miss_of(run.invoke(at=1, prompt="refund 2", replay="all")).reason == "differs"
    assert real == {"model": 2}


def test_after_a_miss_one_calls_for_real_or_uses_the_recorded_answer_or_types_one():
    run = statereel.run(shop(), prompt="refund 5")
    missed = run.edit(replace=(last(run)["messages"][0]["id"], "refund 6"), at=0).invoke(replay="tools")
    at = len(missed.snapshots) - 1
    assert "- 5" in missed.error.message and "+ 6" in missed.error.message
    anyway = missed.invoke(on_miss="recorded")
    assert (said(last(anyway))[2], marks(anyway)[1]) == (said(last(run))[2], ("tool", "borrowed"))
    other = run.edit(replace=(last(run)["messages"][0]["id"], "refund 7"), at=0).invoke(replay="tools")
    typed = other.invoke(answer="paid by hand")
    assert (said(last(typed))[2], marks(typed)[1], real["refund"]) == ("paid by hand", ("tool", "typed"), 1)
    with pytest.raises(Refused, match="No call waits"):
        typed.invoke(at=at - 1, on_miss="live")


@pytest.mark.parametrize("is_async", [False, True])
def test_parallel_new_calls_are_each_asked_for_and_made_once(is_async):
    @tool
    async def slow(n: int) -> str:
        """Takes a while."""
        real[f"slow {n}"] += 1
        await asyncio.sleep(0.05)
        return "ok"

    prompt = "slow 1; slow 2; slow 3" if is_async else "refund 1; refund 2; refund 3"
    for graph in (shop(slow), with_tools(slow, refund)) if is_async else (shop(), with_tools(refund)):
        real.clear()
        run = statereel.run(graph, prompt=prompt, replay="tools")
        for _ in range(3):
            assert miss_of(run)
            run = run.invoke(on_miss="live")
        assert run.status == "done"
        assert real == ({"model": 2, "slow 1": 1, "slow 2": 1, "slow 3": 1} if is_async else {"model": 2, "refund": 3})
        assert run.replay().report == ""


def test_anyone_can_play_the_model():
    run = statereel.run(shop(), prompt="I want my money", replay="models")
    for reply, message in [
        ("", "empty"),
        ('{"tool_calls": [', "not valid JSON"),
        ({"tool_calls": [{"name": "refnud"}]}, "Did you mean 'refund'"),
        ({"tool_calls": [{"name": "refund", "args": 5}]}, "JSON object"),
        (["hi"], "not a model's reply"),
    ]:
        with pytest.raises(Refused, match=message):
            run.invoke(answer=reply)
    run = run.invoke(answer={"tool_calls": [{"name": "refund", "args": {"n": 9}}]}).invoke(answer="Done.")
    assert (run.status, said(last(run))[-1], real) == ("done", "Done.", {"refund": 1})
    assert marks(run) == [("model", "typed"), ("tool", "live"), ("model", "typed")]
    assert not run.findings
    assert run.replay().report == ""


def speaking(prompt="Be brief.", mark="!", reducer=None):
    def speak(state):
        return {"messages": [Model().invoke([SystemMessage(prompt), *state["messages"]])]}

    schema = (
        State if reducer is None else type("Changed", (State,), {"__annotations__": State.__annotations__ | reducer})
    )
    return chain(schema, note=lambda state: {"log": [mark]}, speak=speak).compile()


def test_a_replay_points_at_the_first_state_that_differs():
    run = statereel.run(speaking(), prompt="hi").invoke(prompt="again")
    changed = run.replay(speaking(mark="?"))
    assert [(item["at"], item["field"], item["before"], item["after"]) for item in changed.differences] == [
        (1, "log", ["!"], ["?"])
    ]
    assert '- "!"' in changed.report and "snapshot 1 (note)" in changed.report
    assert [item["at"] for item in run.replay(speaking(reducer={"log": Any})).differences] == [0]
    reworded = run.replay(speaking(prompt="Be long."))
    assert (reworded.differences, miss_of(reworded).reason) == ([], "differs")
    assert '+ "Be long."' in reworded.report
    accepted = run.replay(speaking(prompt="Be long."), accept=True)
    assert (accepted.status, accepted.replay(speaking(prompt="Be long.")).report) == ("done", "")
    assert real == {"model": 2}


def test_a_graph_that_has_changed_beyond_the_recording_is_said_so():
    run = statereel.run(chain(ask=lambda state: {"value": interrupt("?")}).compile(), {"value": 0}).invoke(resume=1)
    again = run.replay(chain(ask=lambda state: {"value": 1}).compile())
    assert (again.status, again.error.type) == ("stopped", "ReplayEnded")
    assert "changed beyond this recording" in again.report


@pytest.mark.slow
@settings(max_examples=25)
@given(STAGES, st.integers(0, 20), UPDATES)
def test_a_branch_with_an_edit_and_another_turn_replays_as_it_was(stages, where, update):
    first = [HumanMessage("hi"), AIMessage("hello", id="first")]
    run = statereel.run(build(stages).compile(), {"total": 1, "messages": first})
    run = run.edit(update, at=where % len(run.snapshots))
    run = (run.invoke() if run.snapshots[-1].next else run).invoke({"total": 2})
    again = run.replay()
    assert (again.report, again.status, len(again.snapshots)) == ("", run.status, len(run.snapshots))
    assert [(values["total"], upcoming) for values, upcoming in recorded(again)] == [
        (values["total"], upcoming) for values, upcoming in recorded(run)
    ]


@pytest.mark.parametrize("is_nested", [False, True])
def test_messages_get_their_recorded_ids_also_where_a_router_reads_them_first(is_nested):
    builder = chain(speak=lambda state: {"messages": [AIMessage("hi", id=None), ("user", "hello")]})
    graph = builder.add_conditional_edges("speak", lambda state: "__end__").compile()
    run = statereel.run(chain(inner=graph).compile() if is_nested else graph, {"messages": [("user", "go")]})
    again = run.replay()
    assert (last(again), again.excused) == (last(run), [])


def test_an_edit_by_a_generated_id_is_repeated_on_the_new_id():
    run = statereel.run(shop(), prompt="poll")
    run = run.edit(replace=(last(run)["messages"][0]["id"], "changed")).edit(remove=last(run)["messages"][-1]["id"])
    assert said(last(run.replay())) == said(last(run))


def test_a_programs_thread_with_unseen_state_and_a_command_is_replayed_from_a_reel(tmp_path):
    graph, config = shop(checkpointer=InMemorySaver(), interrupt_before=["tools"]), {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": [("user", "before the recording")]}, config)
    with statereel.record() as recording:
        graph.invoke({"messages": [("user", "refund 5")]}, config)
        graph.invoke(Command(update={"messages": []}), config)
        graph.update_state(config, {"messages": [AIMessage("by hand")]})
        graph.invoke({"messages": [{"role": "user", "content": "bye"}]}, config)
    recording.runs[0].export(tmp_path / "bug.reel", mask=False)
    real.clear()
    again = statereel.load(tmp_path / "bug.reel").replay(graph)
    assert (again.report, real, said(last(again))) == ("", {}, said(last(recording.runs[0])))


def test_a_programs_update_inside_a_subgraph_is_replayed():
    inner = chain(a=lambda state: {"value": 1}, b=lambda state: {"other": state["value"]}).compile(
        interrupt_before=["b"]
    )
    graph, config = chain(inner=inner).compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}
    with statereel.record() as recording:
        graph.invoke({"value": 0}, config)
        graph.update_state(graph.get_state(config, subgraphs=True).tasks[0].state.config, {"value": 5})
        graph.invoke(None, config)
    again = recording.runs[0].replay(graph)
    assert (again.report, last(again)["other"]) == ("", 5)


def test_a_reply_that_the_history_has_already_is_given_under_new_ids():
    model = Model().bind_tools([poll])
    run = statereel.run(chain(speak=lambda state: {"messages": [model.invoke("poll")]}).compile(), {"value": 0})
    again = run.invoke({"value": 1}, replay="all").invoke(on_miss="recorded")
    one, other = last(again)["messages"]
    assert one["content"] == other["content"] and one["tool_calls"][0]["id"] != other["tool_calls"][0]["id"]


def test_a_message_file_replays_its_tools_from_the_messages(tmp_path, cli):
    import json

    history = [HumanMessage("refund 5"), asks("c1", name="refund", n=5), ToolMessage("paid then", tool_call_id="c1")]
    (tmp_path / "chat.json").write_text(json.dumps([message.model_dump() for message in history]))
    [opened] = cli("open", tmp_path / "chat.json")
    run = statereel.load(opened["id"], shop())
    assert said(last(run.invoke(at=0, replay="tools")))[2] == "paid then" and "refund" not in real
    with pytest.raises(Refused, match="does not hold all that a replay needs"):
        run.replay()


@needs("deepagents", "create_deep_agent")
def test_a_deep_agents_files_are_written_again_and_a_read_follows_an_edit():
    from deepagents import create_deep_agent

    class Scribe(Model):
        def _generate(self, messages, *arguments, **options):
            real["model"] += 1
            plan = [("write_file", {"file_path": "/a.md", "content": "tea"}), ("read_file", {"file_path": "/a.md"})]
            done = sum(message.type == "tool" for message in messages)
            calls = [{"name": name, "args": args, "id": uuid.uuid4().hex} for name, args in plan[done : done + 1]]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

    run = statereel.run(create_deep_agent(Scribe()), prompt="Write")
    real.clear()
    again = run.replay()
    assert (again.report, real, list(last(again)["files"])) == ("", {}, ["/a.md"])
    assert {mark for _, mark in marks(again)} == {"recorded"}
    at = [item.index for item in run.snapshots if item.next == ["tools"]][-1]
    file = last(run)["files"]["/a.md"]
    edited = run.edit({"files": {"/a.md": file | {"content": "coffee"}}}, at=at)
    assert "files" in miss_of(edited.invoke(replay="all")).changed


@pytest.mark.parametrize("demo", DEMO_NAMES)
def test_each_demo_replays_as_it_ran(demo):
    run = statereel.run(demo, max_steps=40)
    assert run.replay().report == ""
