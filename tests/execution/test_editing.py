"""Edits, branches, pauses and what runs next."""

import operator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt

import statereel
from statereel.compat.versions import HAS_OVERWRITE, Overwrite
from statereel.demos import approval
from statereel.model.graph import FieldInfo
from statereel.model.python_source import edit_python, invocation_python
from statereel.model.records import from_data
from tests.support.features import needs
from tests.support.graphs import State, asks, chain, last, said, side_by_side


def ids(run):
    return [message["id"] for message in last(run)["messages"]]


def test_an_edit_at_the_end_extends_and_an_earlier_one_branches():
    run = statereel.run("calculator")
    longer, branch = run.edit(append="note"), run.edit(append="what if", at=0)
    assert (longer.id, longer.parent, longer.status) == (run.id, None, "done")
    assert (branch.parent.run, branch.parent.at, branch.status, branch.output) == (run.id, 0, "paused", None)
    assert len(statereel.load(run.id).snapshots) == 5


def test_two_people_editing_one_snapshot_both_keep_their_edit():
    run = statereel.run("calculator")
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda n: run.edit(append=f"edit {n}"), range(6)))
    assert len({item.id for item in runs}) == 6
    assert [said(last(statereel.load(item.id)))[4:] for item in runs] == [[f"edit {n}"] for n in range(6)]


def test_a_finished_run_stays_finished_whatever_the_router_makes_of_it():
    run = statereel.run("calculator")
    assert run.edit(remove=ids(run)[-1]).snapshots[-1].next == []
    assert run.edit({"messages": [asks("c", name="calculator", a=1, b=2)]}).status == "done"
    builder = chain(MessagesState, model=lambda s: {"messages": [AIMessage("hi")]})
    builder.add_node("tools", ToolNode([])).add_conditional_edges("model", tools_condition)
    emptied = statereel.run(builder, prompt="hi").edit({"messages": [RemoveMessage(id="__remove_all__")]})
    assert (last(emptied), emptied.status) == ({"messages": []}, "done")


def test_what_is_next_follows_the_edit_there_and_back():
    run = statereel.run("calculator")
    request = run.snapshots[1].values["messages"][1]
    ended = run.edit({"messages": [request | {"tool_calls": [], "content": "No need."}]}, at=1)
    assert (ended.snapshots[-1].next, ended.status) == ([], "done")
    assert ended.edit({"messages": [request]}).snapshots[-1].next == ["tools"]


def test_where_the_router_cannot_say_next_stays_and_the_snapshot_says_so():
    builder = chain(a=lambda s: {"value": 1}).add_node("b", lambda s: {"other": "ran"})
    edited = statereel.run(builder.add_conditional_edges("a", lambda s: "b" if 1 / s["value"] else END), {}).edit(
        {"value": 0}, at=1
    )
    assert edited.snapshots[-1].next == ["b"] and "ZeroDivisionError" in edited.snapshots[-1].edit.routing
    assert edited.invoke().output["other"] == "ran"


def test_a_router_gets_its_context_after_an_edit():
    @dataclass
    class Context:
        limit: int

    builder = (
        StateGraph(State, context_schema=Context).add_node("a", lambda s: {"value": 1}).add_node("b", lambda s: {})
    )
    builder.add_edge(START, "a").add_conditional_edges(
        "a", lambda s, runtime: "b" if s["value"] < runtime.context.limit else END
    )
    run = statereel.run(builder, {}, context={"limit": 5})
    assert [run.preview({"value": value}, at=1).next for value in (4, 5)] == [["b"], []]


def test_what_the_editor_does_not_show_survives():
    blocks = [{"type": "thinking", "thinking": "hm", "signature": "sig"}, {"type": "text", "text": "old"}]
    message = AIMessage(blocks, id="a", name="bot", additional_kwargs={"k": 1}, response_metadata={"model": "m"})
    run = statereel.run(chain(a=lambda s: {"messages": [message]}), {})
    [before], [after] = last(run)["messages"], last(run.edit(replace=("a", "new")))["messages"]
    assert after == before | {"content": [blocks[0], {"type": "text", "text": "new"}]}


@needs("langgraph.types", "Overwrite")
def test_under_operator_add_a_removal_is_only_appended():
    graph = chain(TypedDict("S", {"messages": Annotated[list, operator.add]}), a=lambda s: {})
    run = statereel.run(graph, {"messages": [HumanMessage("hi", id="h")]})
    assert [m["type"] for m in run.preview(remove="h").values["messages"]] == ["human", "remove"]
    assert run.preview({"messages": {"__overwrite__": []}}).values == {"messages": []}
    assert statereel.run("counter").preview({"count": {"__overwrite__": 7}}).values == {"count": 7}


def test_a_reducer_that_rejects_the_write_is_a_refusal():
    with pytest.raises(statereel.Refused, match=r"count, operator\.add, rejects"):
        statereel.run("counter-add").edit({"count": "text"})


def test_a_fresh_invoke_has_no_thread():
    run = statereel.run("greeter")
    fresh = run.edit(remove=ids(run)[-1]).invoke(prompt="Who was greeted?", fresh=True, context={"user_name": "Bo"})
    assert fresh.id != run.id and fresh.parent is None and fresh.context == {"user_name": "Bo"}
    assert said(fresh.snapshots[0].values) == [*said(last(run))[:-1], "Who was greeted?"]


def test_the_python_shown_for_a_paused_edit_and_a_resume_does_the_same():
    run = statereel.run("approval").edit(replace=("draft", "Less.")).invoke(resume="yes")
    names = {
        "graph": approval.builder.compile(checkpointer=InMemorySaver()),
        "config": {"configurable": {"thread_id": "1"}},
    }
    for source in (
        invocation_python(run, run.invocations[0]),
        edit_python(run, run.snapshots[2]),
        invocation_python(run, run.invocations[-1]),
    ):
        exec(source, names)
    assert [m.content for m in names["graph"].get_state(names["config"]).values["messages"]] == said(last(run))


def asking(name):
    return lambda state: {"log": [f"{name}: {interrupt(name)}"]}


def test_several_interrupts_are_answered_by_id_together_or_one_by_one():
    run = statereel.run(side_by_side(a=asking("a"), b=asking("b")), {})
    by_value = {item["value"]: item["id"] for item in run.interrupts}
    with pytest.raises(statereel.Refused, match="2 interrupts are waiting"):
        run.invoke(resume="yes")
    half = run.invoke(resume={by_value["a"]: 1})
    assert [item["value"] for item in half.interrupts] == ["b"]
    assert half.invoke(resume=None).output["log"] == ["a: 1", "b: None"]
    assert run.invoke(resume={by_value["a"]: False, by_value["b"]: {}}).output["log"] == ["a: False", "b: {}"]


def test_two_questions_in_one_node_and_going_back():
    run = statereel.run(chain(a=lambda s: {"value": [interrupt("one"), interrupt("two")]}), {})
    done = run.invoke(resume=1).invoke(resume=2)
    assert done.output["value"] == [1, 2]
    assert done.invoke(at=0, resume=3).invoke(resume=4).output["value"] == [3, 4]
    with pytest.raises(statereel.Refused, match=r"not waiting.*waited at snapshot 0"):
        done.invoke(resume=5)


def nested(last_node):
    """Two levels deep; only `value` and `other` come back up."""
    schema = TypedDict("S", {"value": object, "other": object})
    innermost = chain(schema, first=lambda s: {"value": 1}, second=last_node).compile()
    middle = chain(schema, innermost=innermost, after=lambda s: {"other": [s["other"], "middle"]}).compile()
    return chain(middle=middle, end=lambda s: {"log": [s["other"]]})


def test_forking_inside_a_finished_subgraph_two_levels_deep():
    run = statereel.run(nested(lambda s: {"other": s["value"] * 10}), {})
    inner = [snapshot.index for snapshot in run.snapshots if snapshot.path == ["middle", "innermost"]]
    assert run.output["log"] == [[10, "middle"]]
    assert run.edit({"value": 5}, at=inner[1]).invoke().output["log"] == [[50, "middle"]]
    assert run.edit({"other": "late"}, at=inner[2]).invoke().output["log"] == [["late", "middle"]]
    assert {str(run.invoke(at=at).output) for at in range(len(run.snapshots) - 1)} == {str(run.output)}


def test_editing_while_paused_inside_a_subgraph_keeps_the_interrupt():
    run = statereel.run(nested(lambda s: {"other": [s["value"], interrupt("ok?")]}), {})
    edited = run.edit({"value": 7})
    assert edited.snapshots[-1].path == ["middle", "innermost"] and edited.interrupts == run.interrupts != []
    done = edited.invoke(resume={run.interrupts[0]["id"]: "yes"})
    assert done.output["log"] == [[[7, "yes"], "middle"]]
    assert done.invoke(at=len(run.snapshots) - 1, resume="no").output["log"] == [[[1, "no"], "middle"]]


def test_pausing_before_a_node_and_stepping_reach_into_subgraphs():
    graph = nested(lambda s: {"other": 2})
    assert statereel.run(graph, {}, pause_before="second").snapshots[-1].next == ["second"]
    run, lengths = statereel.run(graph, {}, pause_before="*"), []
    while run.status == "paused":
        lengths.append(run.snapshots[-1].next)
        run = run.invoke(pause_before="*")
    assert lengths == [["middle"], ["innermost"], ["first"], ["second"], ["after"], ["end"]]


def test_editing_one_of_several_send_workers():
    inner = chain(TypedDict("S", {"value": int, "log": list}), a=lambda s: {}, b=lambda s: {"log": [s["value"]]})
    worker = inner.compile()
    builder = StateGraph(State).add_node("work", lambda s: {"log": worker.invoke(s)["log"]})
    run = statereel.run(
        builder.add_conditional_edges(START, lambda s: [Send("work", {"value": n}) for n in range(3)]), {}
    )
    at = next(s.index for s in run.snapshots if s.sends == [1] and s.nodes == ["a"])
    assert run.edit({"value": 9}, at=at).invoke().output["log"] == [0, 9, 2]


def test_forking_after_goto_keeps_the_goto():
    builder = chain(a=lambda s: Command(update={"value": 1}, goto=["b", Send("b", {"value": "sent"})]))
    run = statereel.run(builder.add_node("b", lambda s: {"log": [s["value"]]}), {})
    assert run.edit({"value": 2}, at=1).invoke().output["log"] == [2, "sent"]


def test_writing_the_whole_value_does_so_or_is_refused_where_there_is_no_overwrite():
    run = statereel.run(chain(a=lambda s: {"log": ["old"], "value": 1}), {"messages": [HumanMessage("hi", id="h")]})
    whole = run.edit({"messages": {"__overwrite__": [AIMessage("only", id="a")]}, "value": {"__overwrite__": 2}})
    assert (said(last(whole)), last(whole)["value"]) == (["only"], 2)
    assert run.preview({"messages": Overwrite([])}).values["messages"] == []
    if HAS_OVERWRITE:
        assert run.preview({"log": Overwrite(["new"])}).values["log"] == ["new"]
    else:
        with pytest.raises(statereel.Refused, match="has no Overwrite, so every write to log goes through its reducer"):
            run.preview({"log": Overwrite(["new"])})


def test_a_reducer_is_known_by_what_it_is_and_not_by_its_name():
    def namesake(old, new):
        return [*old, *new]

    namesake.__name__ = "add_messages"
    reducers = {"own": namesake, "plain": add_messages, "formatted": add_messages(format="langchain-openai")}
    schema = TypedDict("S", {name: Annotated[list, reducer] for name, reducer in reducers.items()})
    run = statereel.run(chain(schema, a=lambda s: {}), {"own": [{"any": "thing"}]})
    fields = run.graph_at(run.snapshots[0]).fields
    assert {field.name: field.merges_by_id for field in fields} == {"own": False, "plain": True, "formatted": True}
    assert last(run.edit({"own": [1]}))["own"] == [{"any": "thing"}, 1]


@pytest.mark.parametrize(("reducer", "merges"), [("add_messages", True), ("operator.add", False), (None, False)])
def test_an_older_record_tells_whether_a_field_merges_by_id(reducer, merges):
    assert from_data(FieldInfo, {"name": "messages", "reducer": reducer}).merges_by_id is merges
