"""`with statereel.record()`: the calls that a program makes itself, on its own checkpointer."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

import statereel
from statereel.base import limits
from statereel.recording.steps import NamespaceRecorder
from tests.recording.test_against_langgraph import STAGES, build, fails, on_a_thread, recorded, reported
from tests.support.graphs import State, chain, codes, last, said, side_by_side


def on(thread, **rest):
    return {"configurable": {"thread_id": thread}, **rest}


def logs(name):
    return lambda state: {"log": [name]}


def logging(saver=None, **options):
    return chain(a=logs("a"), b=logs("b")).compile(checkpointer=saver or InMemorySaver(), **options)


def story(run):
    return [snapshot.edit.label if snapshot.edit else snapshot.story for snapshot in run.snapshots]


def whys(run):
    return [
        (item.source, item.nodes, [(c.field, c.reducer, [write.node for write in c.writes]) for c in item.changes])
        for item in run.snapshots
    ]


@settings(max_examples=25)
@given(STAGES, st.integers(0, 5))
def test_two_turns_are_one_run_that_matches_the_thread_and_our_own_run(stages, start):
    builder = build(stages)
    graph, plain = on_a_thread(builder), on_a_thread(builder)

    def two_turns(graph):
        outputs = []
        fails(lambda: outputs.extend(graph.invoke({"total": total}, on("t")) for total in (start, 1)))
        return outputs

    with statereel.record() as recording:
        outputs = two_turns(graph)
    [run] = recording.runs
    assert outputs == two_turns(plain)
    assert recorded(run) == reported(graph, on("t")) == reported(plain, on("t"))
    own = statereel.run(builder.compile(), {"total": start})
    own = own if own.status == "failed" else own.invoke({"total": 1})
    assert (whys(run), run.status, codes(run)) == (whys(own), own.status, codes(own))


@settings(max_examples=15)
@given(STAGES, st.integers(0, 20))
def test_an_edit_of_a_recorded_run_continues_as_one_of_our_own_does(stages, where):
    builder = build(stages)
    with statereel.record() as recording:
        fails(lambda: on_a_thread(builder).invoke({"total": 1}, on("t")))
    runs = statereel.load(recording.runs[0].id, builder), statereel.run(builder.compile(), {"total": 1})
    edited = [run.edit({"total": 1}, at=where % len(run.snapshots)) for run in runs]
    watched, own = (run.invoke() if run.snapshots[-1].next else run for run in edited)
    assert recorded(watched) == recorded(own)


async def drained(stream):
    return [chunk async for chunk in stream]


WAYS = {
    "invoke": lambda graph, given: graph.invoke(given),
    "stream": lambda graph, given: list(graph.stream(given, stream_mode="updates")),
    "batch": lambda graph, given: graph.batch([given]),
    "piped": lambda graph, given: (graph | (lambda state: state["log"])).invoke(given),
    "ainvoke": lambda graph, given: asyncio.run(graph.ainvoke(given)),
    "astream": lambda graph, given: asyncio.run(drained(graph.astream(given, stream_mode=["values", "messages"]))),
    "abatch": lambda graph, given: asyncio.run(graph.abatch([given])),
    "astream_events": lambda graph, given: [
        (event["event"], event["name"]) for event in asyncio.run(drained(graph.astream_events(given, version="v2")))
    ],
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_way_to_call_is_recorded_and_gives_the_same(way):
    graph = chain(a=logs("a"), inner=chain(b=lambda state: {"value": 1}).compile()).compile()
    with statereel.record() as recording:
        result = way(graph, {"log": ["in"]})
    [run] = recording.runs
    assert result == way(graph, {"log": ["in"]})
    assert story(run) == ["input", "a", "inner › input", "inner › b", "inner"]
    assert (run.status, run.thread, run.output["value"]) == ("done", None, 1)


def test_the_context_metadata_prompt_and_test_name_are_kept(request):
    @dataclass
    class Context:
        user: str
        tone: str = "dry"

    model = GenericFakeChatModel(messages=iter([AIMessage("Hello")]))

    def speak(state, runtime: Runtime[Context]):
        return {"messages": [model.invoke([SystemMessage(f"Be {runtime.context.tone}."), *state["messages"]])]}

    graph = StateGraph(State, context_schema=Context).add_node(speak).add_edge(START, "speak").compile()
    with statereel.record() as recording:
        graph.invoke({"messages": [("user", "Hi")]}, {"metadata": {"user_id": "u7"}}, context={"user": "ada"})
    [run] = recording.runs
    assert (run.context, run.metadata) == ({"user": "ada", "tone": "dry"}, {"user_id": "u7"})
    assert (run.prompt, run.name) == ("Hi", request.node.nodeid)
    [call] = run.snapshots[1].tasks[0].calls
    assert said({"messages": run.view(call.messages)}) == ["Be dry.", "Hi"]
    assert run.snapshots[1].changes[0].reducer == "add_messages"


def test_calls_with_no_thread_and_other_threads_are_runs_of_their_own():
    graph, bare = logging(), chain(a=logs("a")).compile()
    with statereel.record() as recording:
        graph.batch([{"log": []}] * 3, [on("x"), on("y"), on(7)])
        graph.invoke({"log": []}, on("x"))
        logging().invoke({"log": []}, on("x"))  # another checkpointer has another thread of that id
        bare.invoke({}), bare.invoke({})
        bare.invoke({}, on("z")), bare.invoke({}, on("z"))
    found = sorted((run.thread or "", len(run.invocations)) for run in recording.runs)
    assert found == [("", 1), ("", 1), ("7", 1), ("x", 1), ("x", 2), ("y", 1), ("z", 2)]


def test_only_calls_inside_are_recorded():
    graph, may_call = chain(a=logs("a")).compile(), threading.Event()
    earlier = threading.Thread(target=lambda: may_call.wait() and graph.invoke({"log": ["beside"]}))
    earlier.start()
    graph.invoke({"log": ["before"]})
    with statereel.record() as recording, ThreadPoolExecutor() as pool:
        pool.submit(graph.invoke, {"log": ["in a pool"]}).result()
        may_call.set()
        earlier.join()
    graph.invoke({"log": ["after"]})
    assert [last(run)["log"] for run in recording.runs] == [["in a pool", "a"]]


def test_async_code_records_without_its_neighbours():
    graph = chain(a=logs("a")).compile()

    async def inside():
        async with statereel.record() as recording:
            await asyncio.gather(graph.ainvoke({"log": ["one"]}), graph.ainvoke({"log": ["two"]}))
        return recording

    async def main():
        return (await asyncio.gather(inside(), graph.ainvoke({"log": ["beside"]})))[0]

    assert sorted(last(run)["log"][0] for run in asyncio.run(main()).runs) == ["one", "two"]


@pytest.mark.parametrize("is_notebook", [True, False])
def test_on_an_event_loop_only_a_notebook_records_new_threads(monkeypatch, is_notebook):
    monkeypatch.setitem(sys.modules, "ipykernel.kernelapp", None)
    if not is_notebook:
        del sys.modules["ipykernel.kernelapp"]

    async def cell():
        with statereel.record() as recording:
            in_a_pool(logging().invoke, {}, on("t"))
        return recording

    assert bool(asyncio.run(cell()).runs) == is_notebook


def test_what_was_not_seen_being_made_shows_as_such():
    graph = logging()
    graph.invoke({"log": ["old"]}, on("t"))
    with statereel.record() as first:
        graph.invoke({"log": ["1"]}, on("t"))
        graph.update_state(on("t"), {"value": "by hand"})
        graph.invoke({"log": ["2"]}, on("t"))
    graph.invoke({"log": ["elsewhere"]}, on("t"))
    with statereel.record() as second:
        graph.invoke({"log": ["3"]}, on("t"))
    [run] = second.runs
    assert run.id == first.runs[0].id
    turn = ["input", "a", "b"]
    assert story(run) == ["earlier", *turn, "unseen", *turn, "unseen", *turn]
    assert run.snapshots[0].values == {"log": ["old", "a", "b"], "messages": []}
    assert "update_state" in run.snapshots[4].story
    assert [(c.field, c.reducer, c.writes) for c in run.snapshots[4].changes] == [("value", "unknown", [])]
    assert last(run)["log"] == graph.get_state(on("t")).values["log"]
    assert not codes(run)


@pytest.mark.parametrize("update", [None, {"value": "changed"}])
def test_time_travel_is_a_branch_which_later_turns_extend(update):
    graph = logging()
    with statereel.record() as recording:
        graph.invoke({"log": ["1"]}, on("t"))
        place = next(state for state in graph.get_state_history(on("t")) if state.next == ("b",)).config
        graph.invoke(None, graph.update_state(place, update) if update else place)
        graph.invoke({"log": ["2"]}, on("t"))
    main, branch = recording.runs
    assert story(main) == ["input", "a", "b"]
    assert (branch.parent.run, branch.parent.at, branch.thread) == (main.id, 1, "t")
    # On LangGraph 0.6 an update takes in what `b` wrote the first time, so that `b` does not run again.
    assert (story(branch)[:2], story(branch)[-3:]) == (["input", "a"], ["input", "a", "b"])
    assert ("unseen" in story(branch)) == bool(update)
    assert last(branch).get("value") == (update and "changed")
    assert last(branch)["log"] == ["1", "a", "b", "2", "a", "b"]


def test_time_travel_into_a_subgraph_is_a_branch_too():
    def travel():
        ran = []
        inner = chain(a=lambda state: ran.append("a"), b=lambda state: ran.append("b")).compile()
        graph = chain(first=logs("first"), inner=inner, last=logs("last")).compile(checkpointer=InMemorySaver())
        graph.invoke({"log": []}, on("t"))
        outer = next(state for state in graph.get_state_history(on("t")) if state.next == ("inner",))
        place = next(state for state in graph.get_state_history(outer.tasks[0].state) if state.next == ("b",))
        graph.invoke(None, place.config)
        return ran

    with statereel.record() as recording:
        ran = travel()
    main, branch = recording.runs
    assert ran == travel()
    assert (story(main)[-1], branch.parent.run, branch.parent.at) == ("last", main.id, 1)
    assert "unseen" not in story(branch)


def test_a_thread_whose_run_was_deleted_starts_another(cli):
    graph = logging()
    with statereel.record() as recording:
        graph.invoke({"log": ["1"]}, on("t"))
        cli("delete", recording.runs[0].id)
        graph.invoke({"log": ["2"]}, on("t"))
    assert [story(run) for run in recording.runs] == [["earlier", "input", "a", "b"]]


def test_a_plain_call_on_an_event_loop_is_not_taken_for_an_async_one():
    async def cell():  # as in a notebook
        logging().invoke({}, on("plain"))
        await logging().ainvoke({}, on("awaited"))

    with statereel.record() as recording:
        asyncio.run(cell())
    assert [run.target_info(run.invocations[0]).is_async for run in recording.runs] == [False, True]


def asking_twice():
    def ask(state):
        return {"log": [interrupt("first?"), interrupt("second?")]}

    return side_by_side(inner=chain(ask=ask).compile(), other=lambda state: {"other": 1})


def test_questions_in_a_subgraph_are_recorded_as_in_our_own_run():
    graph = asking_twice().compile(checkpointer=InMemorySaver())
    own = statereel.run(asking_twice(), {"value": 0})
    with statereel.record() as recording:
        graph.invoke({"value": 0}, on("t"))
        for answer in ("x", "y"):
            [run] = recording.runs
            assert (run.status, run.interrupts[0]["value"]) == ("paused", own.interrupts[0]["value"])
            assert run.pending().keys() == own.pending().keys()
            graph.invoke(Command(resume=answer), on("t"))
            own = own.invoke(resume=answer)
    [run] = recording.runs

    def tasks(run):
        return [(task.node, task.reused, task.ran_before) for item in run.snapshots for task in item.tasks]

    assert (story(run), tasks(run), codes(run), run.output) == (story(own), tasks(own), codes(own), own.output)


def test_a_programs_question_is_answered_on_a_branch_and_its_thread_continues_untouched():
    saver = InMemorySaver()
    graph = asking_twice().compile(checkpointer=saver)
    with statereel.record() as recording:
        graph.invoke({"value": 0}, on("t"))
        saved = list(saver.list(None))
        tried = statereel.load(recording.runs[0].id, graph).invoke(resume="p").invoke(resume="q")
        assert list(saver.list(None)) == saved
        graph.invoke(Command(resume="x"), on("t"))
        graph.invoke(Command(resume="y"), on("t"))
    [run] = recording.runs
    assert (tried.parent.run, last(tried)["log"], last(run)["log"]) == (run.id, ["p", "q"], ["x", "y"])


def test_a_command_as_input_is_a_snapshot():
    graph = logging(interrupt_before=["b"])
    with statereel.record() as recording:
        graph.invoke({"log": []}, on("t"))
        graph.invoke(Command(update={"log": ["sent"]}), on("t"))
    [run] = recording.runs
    assert story(run) == ["input", "a", "command", "b"]
    assert [item.values["log"] for item in run.snapshots[2:]] == [["a", "sent"], ["a", "sent", "b"]]
    assert run.snapshots[2].changes[0].reducer == "operator.add"


def test_the_functional_api():
    @task
    def double(n):
        return 2 * n

    @entrypoint(checkpointer=InMemorySaver())
    def total(n, *, previous=None):
        return (previous or 0) + double(n).result()

    with statereel.record() as recording:
        assert [total.invoke(n, on("t")) for n in (1, 2)] == [2, 6]
    [run] = recording.runs
    assert (story(run), run.output) == (["input", "total", "input", "total"], 6)


def test_a_failure_reaches_the_program_and_is_recorded():
    graph = chain(a=logs("a"), b=lambda state: 1 / 0).compile()
    with statereel.record() as recording, pytest.raises(ZeroDivisionError):
        graph.invoke({})
    [run] = recording.runs
    assert (run.status, run.error.type, run.error.node) == ("failed", "ZeroDivisionError", "b")
    assert "1 / 0" in run.error.traceback


def test_a_cancelled_call_and_an_abandoned_stream_are_stopped_with_what_they_had():
    async def main():
        is_in = asyncio.Event()

        async def hang(state):
            is_in.set()
            await asyncio.Event().wait()

        call = asyncio.create_task(chain(a=logs("a"), hang=hang).compile().ainvoke({}))
        await is_in.wait()
        call.cancel()
        await asyncio.wait([call])

    with statereel.record() as recording:
        asyncio.run(main())
        stream = chain(a=logs("a"), b=logs("b"), c=logs("c")).compile().stream({"log": []}, stream_mode="values")
        assert any(state["log"] == ["a"] for state in stream)
        stream.close()
    assert [(run.status, story(run)) for run in recording.runs] == [("stopped", ["input", "a"])] * 2
    assert ["cancelled" in run.error.message for run in recording.runs] == [True, False]


def test_a_stream_that_is_left_at_its_question_is_paused():
    graph = chain(ask=lambda state: {"value": interrupt("go?")}).compile(checkpointer=InMemorySaver())
    with statereel.record() as recording:
        stream = graph.stream({}, on("t"))
        assert "__interrupt__" in next(stream)
        stream.close()
    assert (recording.runs[0].status, recording.runs[0].interrupts[0]["value"]) == ("paused", "go?")


def test_the_programs_own_callbacks_are_left_alone():
    handlers = [BaseCallbackHandler()]
    with statereel.record():
        logging().invoke({}, on("t", callbacks=handlers))
    assert len(handlers) == 1


def test_a_fault_of_the_recorder_is_said_once_and_the_program_continues(monkeypatch, capfd):
    class OwnFault(Exception):
        pass

    def broken(lane):
        if lane.loop.tasks()[0].name == "b":
            raise OwnFault
        real(lane)

    real = NamespaceRecorder.before_writes
    monkeypatch.setattr(NamespaceRecorder, "before_writes", broken)
    with statereel.record() as recording:
        assert [logging().invoke({}, on(n))["log"] for n in "xy"] == [["a", "b"]] * 2
    assert [(run.status, run.error.type, story(run)) for run in recording.runs] == [
        ("stopped", "StatereelError", ["input", "a"])
    ] * 2
    assert capfd.readouterr().err.count("OwnFault") == 1


def test_when_storing_falls_behind_the_run_is_marked_and_the_program_continues(monkeypatch):
    def fill(state):
        monkeypatch.setattr(limits, "UNSTORED_BYTES", -1)
        return {"log": ["fill"]}

    with statereel.record() as recording:
        assert chain(a=logs("a"), fill=fill).compile().invoke({})["log"] == ["a", "fill"]
    [run] = recording.runs
    assert (run.status, run.error.type, story(run)) == ("stopped", "Incomplete", ["input", "a"])


def test_continuing_reads_the_programs_store_as_it_was_and_never_writes_it():
    store = InMemoryStore()
    store.put(("u",), "drink", {"is": "tea"})
    store.put(("u",), "name", {"is": "Ada"})

    def recall(state):
        found = sorted(f"{item.key}={item.value['is']}" for item in get_store().search(("u",)))
        return {"log": [*found, get_store().get(("u",), "drink").value["is"]]}

    def change(state):
        store.put(("u",), "drink", {"is": state["value"]})  # by its own name, past the graph
        store.put(("u",), state["value"], {"is": "new"})
        get_store().delete(("u",), "name")

    graph = chain(before=recall, change=change, after=recall).compile(store=store)
    with statereel.record() as recording:
        graph.invoke({"value": "milk"})
    held = [(item.key, item.value) for item in store.search(("u",))]

    for attached in (graph, graph.builder):  # with the real store at hand, and without
        run = statereel.load(recording.runs[0].id, attached).edit({"value": "wine"}, at=0)
        if attached is graph.builder:
            run = run.invoke(pause_before="change")
            assert last(run)["log"] == ["drink=tea", "name=Ada", "tea"]
        else:
            assert last(run.invoke())["log"] == ["drink=tea", "name=Ada", "tea", "drink=wine", "wine=new", "wine"]
    assert [(item.key, item.value) for item in store.search(("u",))] == held


def test_continuing_writes_no_store_from_a_bare_thread_nor_one_that_the_graph_was_not_given():
    class Side(BaseStore):
        abatch, written = None, []

        def batch(self, ops):
            return [self.written.append(op.key) for op in ops]

    def remember(state):
        in_a_pool(get_store().put, ("u",), state["value"], {})
        Side().put(("u",), state["value"], {})

    graph = chain(remember=remember).compile(store=InMemoryStore())
    with statereel.record() as recording:
        graph.invoke({"value": "real"})
    assert statereel.load(recording.runs[0].id, graph).edit({"value": "tried"}, at=0).invoke().status == "done"
    assert [item.key for item in graph.store.search(("u",))] == Side.written == ["real"]


def in_a_pool(action, *args):
    with ThreadPoolExecutor() as pool:
        pool.submit(action, *args).result()


WRITES = {
    "update_state": lambda helper, thread: helper.update_state(on(thread), {"value": 1}, as_node="a"),
    "aupdate_state": lambda helper, thread: asyncio.run(helper.aupdate_state(on(thread), {"value": 1}, as_node="a")),
    "delete_thread": lambda helper, thread: helper.checkpointer.delete_thread(thread),
    "bare thread": lambda helper, thread: in_a_pool(helper.invoke, {}, on(thread)),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_continuing_never_writes_a_checkpointer_that_a_node_reaches_by_itself(write):
    helper = logging()
    graph = chain(call=lambda state: write(helper, state["value"]) and None).compile()
    with statereel.record() as recording:
        graph.invoke({"value": "real"})
    helper.invoke({}, on("other"))
    saved = list(helper.checkpointer.list(None))
    assert statereel.load(recording.runs[0].id, graph).edit({"value": "other"}, at=0).invoke().status == "done"
    assert list(helper.checkpointer.list(None)) == saved
    graph.invoke({"value": "other"})
    assert list(helper.checkpointer.list(None)) != saved


def test_continuing_never_writes_the_checkpointer_of_a_graph_that_a_node_calls():
    class Asked(TypedDict):
        n: int

    saver = InMemorySaver()
    helper = chain(Asked, add=lambda state: {"n": state["n"] + 1}).compile(checkpointer=saver)
    graph = chain(call=lambda state: {"value": helper.invoke({"n": 1}, on("helper"))["n"]}).compile(checkpointer=saver)
    with statereel.record() as recording:
        graph.invoke({}, on("t"))
    saved = list(saver.list(None))
    assert last(statereel.load(recording.runs[0].id, graph).invoke(at=0))["value"] == 2
    assert list(saver.list(None)) == saved
