"""Calls that replay could lose sight of, answers that only look alike, and runs that did not go straight."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send

import statereel
from statereel.errors import Refused
from tests.replay.test_replay import Model, in_a_node, miss_of, nothing_called_yet, poll, real, shop  # noqa: F401
from tests.support.features import needs
from tests.support.graphs import State, asks, chain, last

ONE, OTHER = str(uuid.uuid4()), str(uuid.uuid4())


def text_chain():
    return Model() | (lambda reply: reply.content)


WAYS = {
    "a chain with other callbacks": lambda pool: text_chain().invoke("hi", {"callbacks": []}),
    "a stream with other callbacks": lambda pool: "".join(
        chunk.content for chunk in Model().stream("hi", {"callbacks": []})
    ),
    "a chain in a pool": lambda pool: pool.submit(text_chain().invoke, "hi").result(),
    "a tool in a pool": lambda pool: pool.submit(poll.invoke, {}).result(),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_call_without_the_runs_callbacks_is_replayed(way):
    with ThreadPoolExecutor(1) as pool:
        run = statereel.run(in_a_node(lambda state: way(pool)), {"value": 0})
        assert (run.status, run.replay().report, sum(real.values())) == ("done", "", 1)


def test_a_reducers_call_is_a_miss():
    class Polled(TypedDict):
        seen: Annotated[list, lambda old, new: [*old, poll.invoke({})]]

    run = statereel.run(chain(Polled, work=lambda state: {"seen": []}).compile(), {"seen": []})
    real.clear()
    assert ("A reducer" in run.invoke(at=0, replay="all").error.message, real) == (True, {})


def test_a_factorys_call_is_refused():
    def build():
        poll.invoke({})
        return shop()

    with pytest.raises(Refused, match="calls the tool poll outside its steps"):
        statereel.run(build, prompt="hi", replay="all")
    assert not real
    assert statereel.run(build, prompt="hi", replay="tools", live=["poll"]).status == "done"


def test_an_edit_is_repeated_without_its_routers_model():
    builder = StateGraph(State).add_node("a", lambda state: {}).add_node("b", lambda state: {"value": state["other"]})
    builder.add_edge(START, "a").add_conditional_edges("a", lambda state: Model().invoke("which?") and "b", ["b"])
    run = statereel.run(builder.compile(), {"other": 1}).edit({"other": 3}, at=1).invoke()
    real.clear()
    again = run.replay()
    assert (again.report, last(again)["value"], real) == ("", 3, {})


def test_a_tool_after_a_subgraph_is_not_taken_for_its_caller():
    inner = chain(a=lambda state: {}, b=lambda state: {}).compile()
    builder = StateGraph(State).add_node(
        "work", lambda state: inner.invoke({"value": 0}) and {"other": poll.invoke({})}
    )
    run = statereel.run(builder.add_conditional_edges(START, lambda state: [Send("work", {})]).compile(), {"value": 0})
    assert run.snapshots[2].path
    assert (run.invoke(at=2, replay="all").status, real) == ("done", {"poll": 1})


def with_an_expert(**options):
    inner = shop()

    @tool
    def expert() -> str:
        """Asks a subagent."""
        real["expert"] += 1
        return inner.invoke({"messages": [HumanMessage("poll")]})["messages"][-1].content

    return shop(expert, **options)


@needs("langgraph.checkpoint.sqlite", "SqliteSaver")
def test_an_opened_thread_continues_inside_a_subagent(tmp_path, cli):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(tmp_path / "threads.sqlite")) as saver:
        with_an_expert(checkpointer=saver).invoke({"messages": ["expert"]}, {"configurable": {"thread_id": "t"}})
    [opened] = cli("open", tmp_path / "threads.sqlite")
    run = statereel.load(opened["id"], with_an_expert())
    within = next(item.index for item in run.snapshots if item.path and item.next == ["tools"])
    real.clear()
    asking = run.invoke(at=within)
    assert (miss_of(asking).reason, real) == ("enters", {})
    assert (asking.invoke(on_miss="live").status, real) == ("done", {"expert": 1, "model": 2})


def test_a_pause_in_a_subagent_does_not_make_its_tool_run_again():
    paused = statereel.run(with_an_expert(), prompt="expert", pause_before="tools").invoke(pause_before="tools")
    assert paused.snapshots[-1].path
    run = paused.invoke()
    real.clear()
    assert (run.invoke(at=0, replay="all").status, run.replay().report, real) == ("done", "", {})


@tool
def offers() -> list[str]:
    """Lists the orders."""
    return [ONE, OTHER]


@tool
def book(what: str) -> str:
    """Books it."""
    real[what] += 1
    return f"booked {what}"


def test_another_id_counts_whether_a_tool_offered_it_or_it_is_new():
    def booking(choose):
        return in_a_node(lambda state: [book.invoke({"what": choose(offers.invoke({}))}), 0][1])

    run = statereel.run(booking(lambda ids: ids[0]), {"value": 0})
    assert miss_of(run.replay(booking(lambda ids: ids[1]))).reason == "differs"
    assert miss_of(run.replay(booking(lambda ids: str(uuid.uuid4())))).reason == "differs"
    assert real == {ONE: 1}


def test_the_users_date_counts_however_the_model_spells_it():
    spelled = {"March 1, 2027": "2027-03-01", "April 2, 2027": "2027-04-02"}
    run = statereel.run(in_a_node(lambda state: book.invoke(spelled[state["other"]])), {"other": "March 1, 2027"})
    assert miss_of(run.edit({"other": "April 2, 2027"}, at=0).invoke(replay="tools")).reason == "differs"


def test_an_id_in_a_changed_config_counts():
    graph = chain(work=lambda state, config: {"value": book.invoke(config["configurable"]["user"])}).compile()
    run = statereel.run(graph, {"value": 0}, config={"user": ONE})
    assert miss_of(run.invoke(at=0, replay="tools", config={"user": OTHER})).reason == "differs"


def test_a_choice_goes_to_the_call_that_was_shown_whichever_comes_first():
    history = [asks("c1", name="book", what=ONE), asks("c2", name="book", what=OTHER)]
    arriving = [message.tool_calls[0] for message in history]
    graph = in_a_node(lambda state: [book.invoke(call).content for call in arriving])
    missed = statereel.run(graph, {"messages": history}, replay="tools")
    arriving.reverse()
    missed = missed.invoke(on_miss="live")
    assert (miss_of(missed).wanted.call_id, real) == ("c2", {})
    assert (missed.invoke(on_miss="live").status, real) == ("done", {ONE: 1, OTHER: 1})


def test_tasks_with_one_request_keep_their_own_replies():
    @task
    def sample(number):
        return Model().invoke("go").content

    @entrypoint()
    def best_of(given):
        return [future.result() for future in [sample(number) for number in range(6)]]

    run = statereel.run(best_of, {"n": 1})
    assert [run.replay().report for _ in range(3)] == [""] * 3


def test_a_node_does_not_get_the_answer_of_a_call_inside_a_replayed_tool():
    @tool
    def outer() -> str:
        """Calls another tool."""
        return poll.invoke({})

    run = statereel.run(in_a_node(lambda state: [outer.invoke({}), poll.invoke({})]), {"value": 0})
    assert run.replay().report == ""


def test_a_replayed_error_keeps_its_status_code():
    @tool
    def fetch() -> str:
        """Fails as an HTTP client does."""
        error = ConnectionError("busy")
        error.response = SimpleNamespace(status_code=503)
        raise error

    def work(state):
        try:
            return fetch.invoke({})
        except ConnectionError as error:
            return error.response.status_code

    assert statereel.run(in_a_node(work), {"value": 0}).replay().report == ""


@needs("langchain_openai", "ChatOpenAI")
def test_an_endpoints_failure_is_replayed_and_a_structured_reply_can_be_typed(server):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="tiny", base_url=server.url, api_key="stand-in", max_retries=0)
    structured = model.with_structured_output({"title": "Score", "type": "object", "properties": {}})
    graph, server.fault = in_a_node(lambda state: structured.invoke("hi")), 429
    again = statereel.run(graph, {"value": 0}).replay()
    assert (again.status, again.report, len(server.requests)) == ("failed", "", 1)
    typed = statereel.run(graph, {"value": 0}, replay="models").invoke(answer={"score": 3})
    assert last(typed)["value"] == {"score": 3}


def test_a_failure_that_was_continued_from_need_not_happen_again():
    def failing(times):
        tries = itertools.count(1)
        return chain(a=lambda state: {"value": 1 // (next(tries) > times)}, b=lambda state: {"log": ["b"]}).compile()

    run = statereel.run(failing(2), {"value": 0}).invoke().invoke(pause_before="b").edit({"other": 1}).invoke()
    assert [run.replay(failing(times)).report for times in (0, 1, 2)] == [""] * 3
    assert run.replay(failing(99)).status == "failed"


def test_a_removed_node_is_named():
    def logging(names):
        return chain(**{name: lambda state, name=name: {"log": [name]} for name in names}).compile()

    report = statereel.run(logging("abc"), {"value": 0}).replay(logging("ac")).report
    assert "snapshot 2 (b, which only the recording has)" in report
