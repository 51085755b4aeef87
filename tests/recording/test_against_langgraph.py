"""Every snapshot equals what LangGraph itself reports, over generated graphs and generated edits."""

import operator
from functools import partial
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Command, Send

import statereel
from statereel.compat.versions import HAS_OVERWRITE, Overwrite, find
from statereel.model.python_source import edit_python, invocation_python


def extend(old, writes):
    return [*old, *(item for write in writes for item in write)]


DeltaChannel = find("langgraph.channels.delta", "DeltaChannel")


class State(TypedDict, total=False):
    total: Annotated[int, operator.add]
    log: Annotated[list, operator.add]
    seen: Annotated[dict, operator.or_]
    messages: Annotated[list, add_messages]
    delta: Annotated[list, DeltaChannel(extend) if DeltaChannel else operator.add]
    last: str


def writer(name, fields, goto=None):
    def node(state):
        total = state.get("total", 0)
        update = {
            "total": 1,
            "log": [f"{name}@{total}"],
            "seen": {name: total},
            "messages": [AIMessage(f"{name} saw {total}", id=f"m{total % 3}")],
            "delta": [name],
            "last": name,
        }
        update = {field: update[field] for field in fields}
        return Command(update=update, goto=goto[total % len(goto)]) if goto else update

    return node


FIELDS = st.sets(st.sampled_from(["total", "log", "seen", "messages", "delta"] * 3 + ["last"]), max_size=4).map(sorted)
STAGES = st.lists(
    st.tuples(
        st.sampled_from(["plain", "parallel", "uneven", "deferred", "loop", "send", "goto", "route"]), FIELDS, FIELDS
    ),
    min_size=1,
    max_size=4,
)


def build(stages):
    builder, tail = StateGraph(State), START
    for i, (shape, one, two) in enumerate(stages):
        a, b, c, out = (f"{letter}{i}" for letter in "abcz")
        builder.add_node(
            a, writer(a, {*one, "total"} if shape == "loop" else one, [b, out] if shape == "goto" else None)
        )
        builder.add_node(out, writer(out, []), defer=shape == "deferred")
        if shape not in ("plain", "loop"):
            builder.add_node(b, writer(b, two))
        if shape == "send":
            builder.add_conditional_edges(
                tail,
                lambda s, a=a, b=b: (
                    [Send(a, {"total": n + s.get("total", 0)}) for n in range(s.get("total", 0) % 3)] + [b]
                ),
            )
        elif shape == "route":
            builder.add_conditional_edges(tail, lambda s, a=a, b=b: [[a], [b], [a, b]][s.get("total", 0) % 3])
        else:
            builder.add_edge(tail, a)
        if shape in ("parallel", "uneven", "deferred"):
            builder.add_edge(tail, b)
        if shape in ("uneven", "deferred"):
            builder.add_node(c, writer(c, one)).add_edge(b, c)
        ends = {"plain": [a], "parallel": [[a, b]], "uneven": [[a, c]], "deferred": [a, c], "loop": [], "goto": [b]}
        for start in ends.get(shape, [a, b]):
            builder.add_edge(start, out)
        if shape == "loop":
            builder.add_conditional_edges(a, lambda s, a=a, out=out: out if s["total"] % 3 == 0 else a)
        tail = out
    return builder.add_edge(tail, END)


def plain(values):
    messages = values.get("messages", [])
    return values | {
        "messages": [(m["id"], m["content"]) if isinstance(m, dict) else (m.id, m.content) for m in messages]
    }


def reported(graph, config):
    states = reversed(list(graph.get_state_history(config)))
    return [(plain(state.values), sorted(state.next)) for state in states if state.metadata["source"] != "input"]


def recorded(run):
    return [(plain(snapshot.values), sorted(snapshot.next)) for snapshot in run.snapshots]


def on_a_thread(builder):
    graph = builder.compile(checkpointer=InMemorySaver())
    # At the default durability a join's checkpoint may be saved after the next step has changed it.
    graph.invoke = partial(graph.invoke, durability="sync")
    return graph


def fails(action):
    try:
        action()
    except InvalidUpdateError:
        return True
    return False


@settings(max_examples=50)
@given(STAGES, st.integers(0, 5))
def test_two_turns_match_langgraphs_own_history(stages, start):
    builder, config = build(stages), {"configurable": {"thread_id": "1"}}
    graph, outputs = on_a_thread(builder), []
    run = statereel.run(builder.compile(), {"total": start})
    failed = fails(lambda: outputs.append(graph.invoke({"total": start}, config)))
    if not failed:
        assert plain(run.output) == plain(outputs[0])
        run = run.invoke({"total": 1})
        source = invocation_python(run, run.invocations[-1])
        failed = fails(lambda: exec(source, {"graph": graph, "config": config}))
    assert recorded(run) == reported(graph, config)
    assert run.status == ("failed" if failed else "done")


UPDATES = st.fixed_dictionaries(
    {},
    optional={
        "total": st.integers(0, 4) | (st.builds(Overwrite, st.integers(0, 4)) if HAS_OVERWRITE else st.nothing()),
        "log": st.just(["edited"]),
        "seen": st.just({"you": 1}),
        "delta": st.just(["you"]),
        "last": st.just("you"),
        "messages": st.lists(
            st.builds(AIMessage, st.text("ab\"'\n小", max_size=4), id=st.sampled_from(["m0", "m1", "new"])),
            min_size=1,
            max_size=2,
        )
        | st.just([RemoveMessage(id="first")])
        | st.just([RemoveMessage(id="__remove_all__")]),
    },
).filter(bool)


@pytest.mark.slow
@settings(max_examples=60)
@given(STAGES, st.integers(0, 5), st.integers(0, 20), UPDATES)
def test_an_edit_and_what_follows_match_the_python_shown_for_it(stages, start, where, update):
    builder, config = build(stages), {"configurable": {"thread_id": "1"}}
    given = {"total": start, "messages": [("human", "hi"), AIMessage("hello", id="first")]}
    given["messages"][0] = {"type": "human", "content": "hi", "id": "hi"}
    original = statereel.run(builder.compile(), given)
    at = where % len(original.snapshots)
    graph = on_a_thread(builder)
    for step in range(at + 1):
        graph.invoke(None if step else given, config, interrupt_before="*")

    preview = original.preview(update, at=at)
    run = original.edit(update, at=at)
    edit = run.snapshots[-1]
    assert (preview.values, preview.next) == (edit.values, edit.next)
    exec(edit_python(run, edit), {"graph": graph, "config": config})
    state = graph.get_state(config)
    assert recorded(run)[-1] == (plain(state.values), sorted(state.next))

    if edit.next:
        run = run.invoke()
        assert (run.status == "failed") == fails(lambda: graph.invoke(None, config))
        assert recorded(run) == reported(graph, config)
    assert recorded(statereel.load(original.id))[: len(original.snapshots)] == recorded(original)


@settings(max_examples=30)
@given(STAGES, STAGES)
def test_subgraph_snapshots_match_the_checkpoints_stream(outer, inner):
    builder = build(outer)
    builder.add_node("inner", build(inner).compile()).add_edge(f"z{len(outer) - 1}", "inner")
    events = []
    stream = builder.compile(checkpointer=InMemorySaver()).stream(
        {"total": 1}, {"configurable": {"thread_id": "1"}}, stream_mode="checkpoints", subgraphs=True, durability="sync"
    )
    fails(lambda: events.extend(stream))
    expected = [
        (len(ns), plain(data["values"]), sorted(data["next"]))
        for ns, data in events
        if data["metadata"]["source"] != "input"
    ]
    run = statereel.run(builder.compile(), {"total": 1})
    assert [
        (len(snapshot.path), *seen) for snapshot, seen in zip(run.snapshots, recorded(run), strict=True)
    ] == expected
