"""Generated graphs with objects changed in place, validators, subgraphs, handoffs and interrupts.

Recorded, they give LangGraph's own checkpoints and result, and call the graph's own code exactly as often.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ConfigDict, model_validator

import statereel
from statereel.codec.json_view import view_of

CALLS = Counter()
THREAD = {"configurable": {"thread_id": "1"}}


class Note(BaseModel):
    text: str = ""
    tags: list[str] = []


class StrictNote(Note):
    model_config = ConfigDict(validate_assignment=True)

    @model_validator(mode="after")
    def count(self):
        CALLS["note validator"] += 1
        return self


@dataclass
class Box:
    items: dict = field(default_factory=dict)


def append(old, new):
    CALLS["reducer"] += 1
    return [*old, *new]


class Checked(BaseModel):
    notes: list = []
    box: Box | None = None
    log: Annotated[list, append] = []

    @model_validator(mode="after")
    def count(self):
        CALLS["state validator"] += 1
        return self


@dataclass
class Plain:
    notes: list = field(default_factory=list)
    box: Box | None = None
    log: Annotated[list, append] = field(default_factory=list)


def node(name, action):
    def act(state):
        CALLS[name] += 1
        if action == "ask":
            return {"log": [f"{name}: {interrupt(name)}"]}
        if action == "add":
            return {"notes": [*state.notes, Note(), StrictNote()], "box": Box({"a": 0, "b": 0})}
        for note in state.notes:
            if action == "assign":
                note.text = name
            elif action == "tag":
                note.tags.append(name)
        if action == "reorder" and state.box:
            first = next(iter(state.box.items))
            state.box.items[first] = state.box.items.pop(first)
        # What was changed in place is returned too, or a checkpointer would be free to miss it.
        update = {"log": [name], "notes": state.notes, "box": state.box}
        return Command(graph=Command.PARENT, update=update) if action == "hand off" else update

    return act


def build(schema, steps, prefix="n"):
    builder, tail = StateGraph(schema), START
    for i, step in enumerate(steps):
        name = f"{prefix}{i}"
        if isinstance(step, str):
            builder.add_node(name, node(name, step))
        else:
            checkpointer, inner = step
            builder.add_node(name, build(schema, inner, f"{name}_").compile(checkpointer=checkpointer))
        builder.add_edge(tail, name)
        tail = name
    return builder


ACTIONS = st.sampled_from(["add", "assign", "tag", "reorder"])
INNERMOST = st.lists(ACTIONS | st.sampled_from(["ask", "hand off"]), min_size=1, max_size=3)
KINDS = st.sampled_from([None, True, False])
INNER = st.lists(ACTIONS | st.just("hand off") | st.tuples(st.none(), INNERMOST), min_size=1, max_size=2)
STEPS = st.lists(ACTIONS | st.just("ask") | st.tuples(KINDS, INNERMOST | INNER), min_size=1, max_size=4)
MOST_ANSWERS = 4


def text(values):
    """As text, so that the order of keys counts."""
    return repr(sorted((name, view_of(value)) for name, value in values.items() if name != "__interrupt__"))


def without_empty_log(values):
    return {name: value for name, value in values.items() if value != [] or name != "log"}


def by_langgraph(builder):
    graph, states, answers, given = builder.compile(checkpointer=InMemorySaver()), [], 0, {"notes": []}
    while True:
        waiting = []
        # Encoded at once: the stream hands over live objects. Only "exit" suits a subgraph with no checkpointer.
        for mode, event in graph.stream(given, THREAD, stream_mode=["values", "updates"], durability="exit"):
            if "__interrupt__" in event:
                waiting = event["__interrupt__"]
            elif mode == "values":
                states.append(text(without_empty_log(event)))
        if not waiting or answers == MOST_ANSWERS:
            return states, answers
        answers += 1
        given = Command(resume={waiting[0].id: answers})


def in_turn(states):
    """A resumed stream repeats the state that it stopped at."""
    return [state for i, state in enumerate(states) if not i or state != states[i - 1]]


def by_code(calls):
    """Restoring a checkpoint builds its objects, which LangGraph's savers do a different number of times."""
    return {name: count for name, count in calls.items() if name != "note validator"}


@settings(max_examples=80)
@given(st.sampled_from([Checked, Plain]), STEPS)
def test_states_and_calls_match_an_unrecorded_run(schema, steps):
    CALLS.clear()
    expected, answers = by_langgraph(build(schema, steps))
    alone = Counter(CALLS)
    CALLS.clear()
    run = statereel.run(build(schema, steps).compile(), {"notes": []})
    for answer in range(1, answers + 1):
        run = run.invoke(resume=answer)
    assert run.error is None
    recorded = [text(without_empty_log(snapshot.values)) for snapshot in run.snapshots_by_namespace()[None]]
    assert in_turn(recorded) == in_turn(expected)
    keeps_history = any(not isinstance(step, str) and step[0] for step in steps)
    assert by_code(CALLS) == by_code(alone) if answers or keeps_history else alone == CALLS
    # Every node that finished is in a snapshot, in a subgraph of any kind too.
    finished = Counter(name for snapshot in run.snapshots for name in snapshot.nodes)
    if not answers:
        assert all(finished[name] == count for name, count in alone.items() if name.startswith("n") and " " not in name)
