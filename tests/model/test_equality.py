"""Two values differ only if they really do, and then always."""

import json
import random
import uuid
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

import statereel
from statereel.codec.encoder import Encoder
from statereel.model.changes import path_changes_in
from statereel.model.compare import Side, align, differences, differing_settings, first_divergence
from statereel.model.records import Snapshot
from statereel.model.run import Run
from tests.support.graphs import answers, asks, chain


def side(value, tree):
    run = Run(uuid.uuid4().hex, "graph", tree)
    return Side(run, Snapshot(0, "input", {"field": Encoder(run.table).put(value)}).bind(run.table))


def differ(one, other, related=False):
    return differences(side(one, "a"), side(other, "a" if related else "b"))


def conversation(seed, noise, keep_message_ids=False):
    """`seed` decides what is said; `noise` decides ids, metadata and key order."""
    story, other = random.Random(seed), random.Random(noise)
    messages = []

    def fresh():
        return f"id-{other.random()}"

    def id():
        return f"message-{len(messages)}" if keep_message_ids else fresh()

    for _ in range(story.randint(1, 3)):
        messages.append(HumanMessage(story.choice(["hi", "again"]), id=id()))
        calls = []
        for i in range(story.randint(2, 3)):
            args = [("flag", 1), ("n", i), ("deep", {"id": "x"})]
            calls.append({"name": story.choice("fg"), "args": dict(other.sample(args, 3)), "id": fresh()})
        functions = [{"name": call["name"], "arguments": json.dumps(call["args"])} for call in calls]
        pairs = list(zip(calls, functions, strict=True))
        provider = story.choice(["anthropic", "responses", "completions"])
        content, extra = "", {}
        if provider == "anthropic":
            content = [{"type": "thinking", "thinking": "hm", "signature": fresh()}]
            content += [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["args"]} for c in calls]
        elif provider == "responses":
            content = [{"type": "reasoning", "id": fresh(), "summary": [], "encrypted_content": fresh()}]
            content += [{"type": "function_call", "id": fresh(), "call_id": c["id"], **f} for c, f in pairs]
        else:
            extra = {"tool_calls": [{"id": c["id"], "type": "function", "function": f} for c, f in pairs]}
            extra |= other.choice([{}, {"refusal": None}])
        usage = dict.fromkeys(["input_tokens", "output_tokens", "total_tokens"], other.randint(1, 99))
        metadata = {"response_metadata": {"id": fresh()}, "usage_metadata": usage}
        messages.append(AIMessage(content, id=id(), tool_calls=calls, additional_kwargs=extra, **metadata))
        for call in calls:
            messages.append(ToolMessage("ok", id=id(), tool_call_id=call["id"], artifact={"rows": 1}))
    return messages


def swap_results(messages):
    messages[-1].tool_call_id, messages[-2].tool_call_id = messages[-2].tool_call_id, messages[-1].tool_call_id


def swap_call_ids(messages):
    one, other = messages[1].tool_calls[:2]
    one["id"], other["id"] = other["id"], one["id"]


CHANGES = {
    "orphaned": lambda messages: setattr(messages[-1], "tool_call_id", "nobody"),
    "results swapped": swap_results,
    "call ids swapped": swap_call_ids,
    "call id changed": lambda messages: messages[1].tool_calls[0].update(id="other"),
    "status": lambda messages: setattr(messages[-1], "status", "error"),
    "artifact": lambda messages: messages[-1].artifact.update(rows=True),
    "name": lambda messages: setattr(messages[0], "name", "Ada"),
    "additional_kwargs": lambda messages: messages[1].additional_kwargs.update(id="mine"),
    "1 or true": lambda messages: messages[1].tool_calls[0]["args"].update(flag=True),
    "an id in the arguments": lambda messages: messages[1].tool_calls[0]["args"]["deep"].update(id="y"),
    "text": lambda messages: setattr(messages[0], "content", "other"),
    "one fewer": lambda messages: messages.pop(),
}
HOLDERS = [lambda chat: chat, lambda chat: {"inner": chat}, lambda chat: [chat, "a note"]]


@pytest.mark.parametrize("related", [False, True])
def test_generated_ids_metadata_and_key_order_are_no_difference(related):
    for seed in range(30):
        for hold in HOLDERS:
            one, other = (conversation(seed, noise, seed % 2 == 0) for noise in "ab")
            assert differ(hold(one), hold(other), related) == []


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_any_part_that_matters_is_a_difference(change):
    for seed in range(18):
        related, hold = seed % 2 == 0, HOLDERS[seed % 3]
        one, other = conversation(seed, "a", related), conversation(seed, "a" if related else "b", related)
        change(other)
        for sides in ((one, other), (other, one)):
            [found] = differ(*map(hold, sides), related)
            assert found.matches is None or not all(match.same for match in found.matches)


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    name: str


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, True),
        (1, 1.0),
        ({"a": [0]}, {"a": [False]}),
        ([1], {1}),
        ([{1}], [[1]]),
        (Cat("Rex"), Dog("Rex")),
        (b"x" * 20_000 + b"a", b"x" * 20_000 + b"b"),
        ([answers("a", id="t")], [answers("b", id="t")]),
        (answers("a", id="t"), answers("b", id="t")),
        ([HumanMessage([{"type": "file", "id": "one"}])], [HumanMessage([{"type": "file", "id": "two"}])]),
    ],
    ids=lambda value: repr(value)[:20].partition("(")[0],
)
def test_values_that_only_look_alike_differ(one, other):
    assert differ(one, other)


def test_addresses_and_key_order_are_no_difference():
    things = object(), object()
    assert differ(*things) == differ({"a": 1, "b": 2}, {"b": 2, "a": 1}) == []
    assert differ({"a": "x" * 500, "b": 2}, {"b": 2, "a": "x" * 500}) == []


def test_a_result_is_not_blamed_for_a_change_to_its_call():
    result = answers("c", id="t")
    [changed] = differ([asks("c", id="a", n=1), result], [asks("c", id="a", n=2), result], related=True)
    assert [(match.same, match.parts) for match in changed.matches] == [
        (False, [{"path": ".tool_calls[0].args.n", "before": "1", "after": "2"}]),
        (True, []),
    ]
    [removed] = differ([asks("c", id="a"), result], [result], related=True)
    assert [match.same for match in removed.matches] == [False, True]


@pytest.mark.parametrize(("key", "value"), [("tool_call_id", "other"), ("status", "error"), ("artifact", [1])])
def test_diff_names_the_part_that_a_message_line_does_not_show(cli, key, value):
    run = statereel.run("calculator")
    result = run.snapshots[2].values["messages"][2]
    branch = run.edit({"messages": [result | {key: value}]}, at=2)
    [change] = cli("diff", f"{run.id}@2", branch.id)
    assert change["replaced"] == [result["id"]] and [part["path"] for part in change["parts"]] == [f".{key}"]
    assert f".{key}: " in cli.text("diff", f"{run.id}@2", branch.id)


def test_runs_part_where_a_result_answers_another_call():
    def run(order):
        ids = [uuid.uuid4().hex for _ in order]
        graph = chain(
            ask=lambda state: {"messages": [asks(*ids)]},
            tools=lambda state: {"messages": [answers(ids[i]) for i in order]},
        )
        return statereel.run(graph, {"messages": ["hi"]})

    one, same, swapped = run([0, 1]), run([0, 1]), run([1, 0])
    assert first_divergence(one, same, align(one, same)) is None
    assert first_divergence(one, swapped, align(one, swapped)) == 2


def test_1_and_true_differ_in_paths_and_settings():
    assert path_changes_in([0, 1], [0, True]) == [{"path": "[1]", "before": "1", "after": "true"}]
    runs = [statereel.run(chain(a=lambda state: {}), {}, config={"on": value}) for value in (1, True)]
    assert list(differing_settings(*(Side(run, run.at()) for run in runs))) == ["config"]
