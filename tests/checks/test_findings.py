"""For each code: differently shaped graphs that have the bug, and near misses that do not."""

import operator
import re
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, Field, model_validator

import statereel
from statereel.checks.catalog import CODES
from statereel.offline import OfflineModel
from tests.support import bugs
from tests.support.bugs import BUGS, record, says, schema
from tests.support.features import newer
from tests.support.graphs import State, answers, asks, chain, codes, side_by_side
from tests.support.paths import ROOT

Overwrite = newer("langgraph.types", "Overwrite")

WHERE = {
    "unanswered-tool-call": ("error", 3, "messages", "reply"),
    "orphan-tool-result": ("error", 2, "messages", "trim"),
    "tool-result-order": ("error", 2, "messages", "remind"),
    "conflicting-writes": ("error", 0, "notes", "a"),
    "invalid-state": ("error", 1, "count", "count"),
    "remove-not-applied": ("error", 2, "messages", "forget"),
    "not-serializable": ("warning", 1, "client", "connect"),
    "dropped-key": ("warning", 1, "sumary", "write"),
    "mutated-in-place": ("warning", 2, "value", "add"),
    "list-doubled": ("warning", 2, "log", "add"),
    "history-resent": ("warning", 2, "messages", None),
    "repeated-tool-call": ("warning", 6, "messages", "tools"),
    "stale-read": ("warning", 2, "name", "tools"),
    "overwritten-unread": ("note", 2, "cost", "answer"),
    "node-ran-again": ("warning", 1, None, "send"),
    "private-field-streamed": ("note", 1, "draft", "a"),
    "large-field": ("note", 1, "value", "fetch"),
}


@pytest.mark.parametrize("code", BUGS)
def test_the_finding_points_at_the_fault_and_the_fix_clears_it(code):
    [finding] = record(code, fixed=False).findings
    assert (finding.code, finding.severity, finding.at, finding.field, finding.node) == (code, *WHERE[code])
    assert finding.fix
    fixed = record(code, fixed=True)
    assert fixed.status == "done" and code not in codes(fixed) and codes(fixed, "error", "warning") == []


def test_messages_name_what_is_needed():
    told = {
        code: record(code, fixed=False).findings[0].message
        for code in ("conflicting-writes", "not-serializable", "dropped-key")
    }
    assert 'a wrote ["a"]; b wrote ["b"]' in told["conflicting-writes"]
    assert "lock in client.pool[0]" in told["not-serializable"] and "Did you mean 'summary'" in told["dropped-key"]


def test_a_tool_step_that_gives_no_result_is_blamed_and_not_the_step_after():
    [finding] = run(chain(model=says(asks("c")), tools=writes(), reply=says(AIMessage("Bye")))).findings
    assert (finding.code, finding.at, finding.node) == ("unanswered-tool-call", 2, "tools")


def test_the_manual_lists_every_code():
    manual = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    severities = dict(re.findall(r"^\| `([\w-]+)` \| (error|warning|note)", manual, re.MULTILINE))
    assert sorted(severities) == list(CODES)
    assert all(severities[code] == where[0] for code, where in WHERE.items())


def run(graph, input=None, **options):
    return statereel.run(graph, input or {}, **options)


def writes(**update):
    return lambda state: update


def fan_out(node, count, state=State):
    builder = StateGraph(state).add_node("work", node)
    return builder.add_conditional_edges(START, lambda s: [Send("work", {"n": n}) for n in range(count)])


def with_tools(*tools, calls):
    message = AIMessage("", tool_calls=[{"name": name, "args": {}, "id": f"c{i}"} for i, name in enumerate(calls)])
    return chain(
        schema(messages=State.__annotations__["messages"], name=str), model=says(message), tools=ToolNode(tools)
    )


def rounds(*results, between=(), **args):
    messages = []
    for i, result in enumerate(results):
        messages += [
            asks(f"c{i}", **{key: value(i) for key, value in args.items()}),
            answers(f"c{i}", result),
            *between,
        ]
    return chain(**{f"n{i}": says(message) for i, message in enumerate(messages)})


def calculator_without(position):
    made = statereel.run("calculator")
    return made.edit(remove=made.snapshots[-1].values["messages"][position]["id"])


class Ranged(BaseModel):
    low: int = Field(0, ge=0)
    high: int = 5

    @model_validator(mode="after")
    def in_order(self):
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


@dataclass
class Holder:
    thing: Any


@tool
def by_field(name: Annotated[str, InjectedState("name")]) -> str:
    """Read one field."""
    return name


@tool
def by_state(state: Annotated[dict, InjectedState]) -> str:
    """Read from the whole state."""
    return state["name"]


def runtime_tool(name):
    return getattr(pytest.importorskip("tests.support.runtime_tools", exc_type=ModuleNotFoundError), name)


def set_key(state):
    state["other"] = 1


def set_nested(state):
    state["value"]["k"] = 1
    return {"other": 1}


def retitle(state):
    state["messages"][0].content = "changed"
    return {"messages": [AIMessage("new")]}


def append_and_return(state):
    state["messages"].append(AIMessage("new"))
    return {"messages": state["messages"]}


def set_and_return(state):
    state["value"]["k"] = 1
    return {"value": state["value"]}


def extend_in_place(old, new):
    old.extend(new)
    return old


def cut_for_the_model(start):
    return lambda state: {"messages": [OfflineModel().invoke(state["messages"][start:])]}


@task
def once():
    return 1


HI, OLD = HumanMessage("hi", id="h"), {"messages": [HumanMessage("hi", id="h"), AIMessage("hello", id="a")]}
FORGETS = chain(forget=says(RemoveMessage(id="h"))).compile()
ADDED = schema(messages=Annotated[list, operator.add])
PAIRED = {"messages": [HI, asks("c"), answers("c")]}
CHAT = chain(reply=says(("ai", "hello")))
PUBLIC = schema(value=Any)
PROMPT = {"role": "system", "content": "s", "id": "s"}
BIG = "x" * 400_000

HAVE = {
    "unanswered-tool-call": [
        lambda: run(chain(model=says(asks("c")))),
        lambda: run(chain(model=says(asks("c", "d")), tools=says(answers("d")), again=says(AIMessage("ok")))),
        lambda: calculator_without(2),
        lambda: statereel.run("calculator", pause_before="tools").invoke(prompt="never mind"),
    ],
    "orphan-tool-result": [
        lambda: calculator_without(1),
        lambda: run(chain(a=says(answers("c")))),
        lambda: run(chain(model=cut_for_the_model(2)), PAIRED),
    ],
    "tool-result-order": [
        lambda: run(chain(a=says(answers("c", "again"))), PAIRED),
        lambda: run(CHAT, {"messages": [asks("c", "d"), answers("c"), AIMessage("wait"), answers("d")]}),
    ],
    "conflicting-writes": [
        lambda: run(fan_out(lambda s: {"value": s["n"]}, 3)),
        lambda: run(chain(inner=side_by_side(a=writes(value=1), b=writes(value=1)).compile())),
        lambda: run(chain(a=lambda s: [Command(update={"value": 1}), Command(update={"value": 2})])),
    ],
    "invalid-state": [
        lambda: run(chain(Ranged, a=writes(low=-1), b=writes(high=6))),
        lambda: run(chain(Ranged, a=writes(low=9), b=writes())),
        lambda: run(chain(Ranged, a=writes(low="x")).add_conditional_edges("a", lambda s: END)),
    ],
    "remove-not-applied": [
        lambda: run(chain(inner=FORGETS), OLD),
        lambda: run(chain(schema(messages=list), a=says(RemoveMessage(id="h"))), OLD),
        lambda: run(chain(ADDED, a=writes()), OLD).edit(remove="h"),
    ],
    "not-serializable": [
        lambda: run(chain(a=lambda s: interrupt({"held": threading.Lock()}))),
        lambda: run(chain(a=lambda s: Command(goto=Send("b", threading.Lock())), b=writes())),
        lambda: run(chain(a=writes(value=2**70))),
        lambda: run(chain(a=writes(log=[1, range(3)]))),
        lambda: run(chain(a=writes(value=Holder(threading.Lock())))),
    ],
    "dropped-key": [
        lambda: run(chain(a=lambda s: Command(update={"valeu": 1}))),
        lambda: run(chain(inner=chain(a=writes(unheard_of=1)).compile())),
        lambda: run(fan_out(writes(result=1), 2)),
    ],
    "mutated-in-place": [
        lambda: run(
            chain(model=says(asks("c", name="fills_cart")), tools=ToolNode([runtime_tool("fills_cart")])), {"value": []}
        ),
        lambda: run(chain(a=set_key)),
        lambda: run(side_by_side(a=set_nested, b=writes(log=[1])), {"value": {}}),
        lambda: run(chain(a=retitle), {"messages": [("human", "hi")]}),
    ],
    "list-doubled": [
        lambda: run(
            chain(a=lambda s: {"messages": [{"role": m.type, "content": m.content} for m in s["messages"]]}),
            {"messages": ["a", "b"]},
        ),
        lambda: run(chain(inner=chain(a=writes(log=["new"])).compile()), {"log": ["old"]}),
        lambda: run(chain(a=lambda s: s), {"log": ["old"]}),
        lambda: run(chain(ADDED, a=lambda s: {"messages": [*s["messages"], AIMessage("new")]}), OLD),
    ],
    "history-resent": [
        lambda: (
            run(chain(a=lambda s: {"messages": [AIMessage("ok")]}), prompt="a")
            .invoke(prompt="b")
            .invoke({"messages": ["a", "b", "c"]})
        ),
        lambda: run(chain(ADDED, a=writes()), OLD).invoke(OLD),
        lambda: run(CHAT, OLD).invoke(
            {"messages": [{"role": "assistant", "content": "hello"}, ("ai", "hello"), "next"]}
        ),
    ],
    "repeated-tool-call": [
        lambda: run(rounds("same", "same", "same", q=lambda i: "x")),
        lambda: run(chain(inner=rounds("other", "same", "same", "same", "same").compile())),
    ],
    "stale-read": [
        lambda: run(with_tools(bugs.set_name, runtime_tool("by_alias"), calls=["set_name", "by_alias"])),
        lambda: run(with_tools(bugs.set_name, by_field, calls=["set_name", "by_field"]), {"name": "old"}),
        lambda: run(with_tools(bugs.set_name, by_state, calls=["by_state", "set_name"]), {"name": "old"}),
    ],
    "overwritten-unread": [
        lambda: run(chain(a=writes(value=1), b=lambda s: {"other": s["log"]}, c=writes(value=2))),
        lambda: run(chain(Ranged, a=lambda s: {"low": 1}, b=lambda s: {"low": s.high})),
    ],
    "node-ran-again": [
        lambda: run(chain(a=lambda s: {"value": [bugs.look.invoke({}), interrupt("?")]})).invoke(
            resume=1, replay="none"
        ),
        lambda: run(chain(a=lambda s: {"value": [OfflineModel().invoke("Hi").id, interrupt("?")]})).invoke(resume=1),
    ],
    "private-field-streamed": [
        lambda: run(StateGraph(State, output_schema=PUBLIC).add_node("a", writes(log=[1])).add_edge(START, "a")),
        lambda: statereel.run("private"),
    ],
    "large-field": [
        lambda: run(chain(a=writes(), b=writes(), c=writes()), {"value": BIG * 3}),
        lambda: run(chain(**{f"n{n}": writes() for n in range(22)}), {"value": "x" * 950_000}),
    ],
}

NEAR = {
    "unanswered-tool-call": [
        lambda: statereel.run("calculator", pause_before="tools"),
        lambda: run(chain(model=says(asks("c")), review=writes(), tools=says(answers("c")))),
        lambda: run(chain(inner=chain(model=says(asks("c"))).compile(), tools=says(answers("c")))),
        lambda: (made := calculator_without(2)).edit(remove=made.snapshots[1].values["messages"][1]["id"]),
    ],
    "orphan-tool-result": [
        lambda: run(chain(model=says(asks("c")), tools=writes(messages=[answers("c")], value=[answers("c")]))),
        lambda: run(chain(model=cut_for_the_model(1)), PAIRED),
        lambda: run(
            chain(a=says(RemoveMessage(id="a")), b=says(RemoveMessage(id="t"))),
            {"messages": [asks("c", id="a"), answers("c", id="t")]},
        ),
    ],
    "tool-result-order": [
        lambda: run(chain(a=says(asks("c", "d")), b=says(answers("d")), c=says(answers("c")))),
        lambda: run(chain(a=says(asks("c"), answers("c", "again"))), PAIRED),
    ],
    "conflicting-writes": [
        lambda: run(side_by_side(a=writes(value=1), b=writes(other=1))),
        lambda: run(fan_out(lambda s: {"log": [s["n"]]}, 3)),
        lambda: run(fan_out(lambda s: {"value": s["n"]}, 1)),
    ],
    "invalid-state": [
        lambda: run(chain(Ranged, a=writes(low="3"), b=writes(high=3))),
        lambda: run(chain(Ranged, a=writes(low=0))),
    ],
    "remove-not-applied": [
        lambda: run(FORGETS, OLD),
        lambda: run(chain(a=lambda s: {"messages": FORGETS.invoke(s)["messages"][-1:]}), OLD),
        lambda: run(
            chain(
                inner=chain(
                    a=lambda s: Command(graph=Command.PARENT, update={"messages": [RemoveMessage(id="h")]})
                ).compile()
            ),
            OLD,
        ),
    ],
    "not-serializable": [
        lambda: run(chain(a=writes(value=[Holder({1, 2}), b"bytes", 2**63, Path("x"), float("nan")]))),
        lambda: run(chain(a=writes(value="12345678901234567890123"))),
    ],
    "dropped-key": [
        lambda: run(chain(inner=chain(schema(value=int, own=int), a=writes(own=1)).compile())),
        lambda: run(fan_out(lambda s: s | {"log": [1]}, 2)),
        lambda: run(chain(a=writes(to=END)).add_conditional_edges("a", lambda s: s["to"])),
    ],
    "mutated-in-place": [
        lambda: run(fan_out(lambda s: s.update(n=9), 2)),
        lambda: run(chain(a=append_and_return), {"messages": ["hi"]}),
        lambda: run(side_by_side(a=set_and_return, b=lambda s: {"other": len(s)}), {"value": {}}),
        lambda: run(chain(schema(log=Annotated[list, extend_in_place]), a=writes(log=[1]), b=writes(log=[2]))),
    ],
    "list-doubled": [
        lambda: run(chain(a=lambda s: {"messages": [*s["messages"], AIMessage("new")]}), OLD),
        lambda: run(chain(a=lambda s: {"log": ["tick"]}, b=lambda s: {"log": ["tick"][: len(s["log"])]})),
        lambda: run(chain(a=lambda s: {"log": Overwrite([*s["log"], "new"])}), {"log": ["old"]}),
        lambda: run(chain(a=lambda s: {"log": ["x", "y"]}, b=lambda s: {"log": ["x", "y"]})),
    ],
    "history-resent": [
        lambda: run(CHAT, prompt="hello").invoke(prompt="hello"),
        lambda: run(CHAT, OLD).invoke(OLD, prompt="next"),
        lambda: run(CHAT, {"messages": [PROMPT, "hi"]}).invoke({"messages": [PROMPT, "hi"]}),
    ],
    "repeated-tool-call": [
        lambda: run(rounds("same", "same")),
        lambda: run(rounds("10%", "50%", "100%")),
        lambda: run(rounds("same", "same", "same", page=lambda i: i)),
        lambda: run(rounds("same", "same", "same", between=[("human", "again")])),
    ],
    "stale-read": [
        lambda: run(with_tools(bugs.set_name, by_field, calls=["set_name", "by_field"]), {"name": "Ada"}),
        lambda: run(with_tools(bugs.set_name, runtime_tool("counts_messages"), calls=["set_name", "counts_messages"])),
        lambda: run(with_tools(bugs.set_name, runtime_tool("hands_on"), calls=["set_name", "hands_on"])),
        lambda: run(with_tools(by_field, by_state, calls=["by_field", "by_state"]), {"name": "old"}),
    ],
    "overwritten-unread": [
        lambda: run(chain(a=writes(value=1), b=lambda s: {"value": s["value"] + 1})),
        lambda: run(chain(a=writes(value=1), b=lambda s: {"value": len(s)})),
        lambda: run(
            chain(a=writes(value=1))
            .add_node("b", writes(value=2))
            .add_conditional_edges("a", lambda s: s["value"] and "b")
        ),
        lambda: run(chain(a=writes(value=1)), {"value": 0}),
    ],
    "node-ran-again": [
        lambda: run(chain(a=lambda s: {"value": interrupt("?")})).invoke(resume=1),
        lambda: run(chain(a=lambda s: {"value": [interrupt("?"), bugs.look.invoke({})]})).invoke(resume=1),
        lambda: run(chain(a=lambda s: Command(update={"log": [1]}, goto=END if s["log"] else "a"))),
        lambda: run(chain(a=lambda s: {"value": once().result()}), pause_before="a").invoke(),
    ],
    "private-field-streamed": [
        lambda: run(chain(a=writes(log=[1]))),
        lambda: run(
            StateGraph(State, output_schema=PUBLIC).add_node("a", writes(value=1)).add_edge(START, "a"), {"other": 1}
        ),
    ],
    "large-field": [
        lambda: run(chain(a=writes()), {"value": BIG}),
        lambda: run(chain(a=writes(), b=writes(), c=writes()), {"value": BIG, "other": BIG + "y", "log": [BIG]}),
    ],
}


def cases(table):
    return [pytest.param(code, make, id=f"{code}-{i}") for code in BUGS for i, make in enumerate(table[code])]


@pytest.mark.parametrize(("code", "make"), cases(HAVE))
def test_other_shapes_of_the_bug(code, make):
    assert code in codes(make())


@pytest.mark.parametrize(("code", "make"), cases(NEAR))
def test_near_misses_raise_nothing(code, make):
    made = make()
    assert made.status != "failed" and code not in codes(made) and codes(made, "error", "warning") == []


class Texts(BaseModel):
    log: Annotated[list[str], operator.add] = []


@pytest.mark.parametrize(
    ("state", "name", "bad", "good"),
    [
        (Texts, "log", 1, "fine"),
        (State, "log", threading.Lock(), "fine"),
        (State, "messages", answers("c"), AIMessage("fine")),
        (State, "log", RemoveMessage(id="1"), AIMessage("fine")),
    ],
)
def test_of_parallel_writers_the_one_at_fault_is_blamed(state, name, bad, good):
    nodes = {"a": writes(**{name: [good]}), "bad": writes(**{name: [bad]}), "c": writes(**{name: [good]})}
    assert [finding.node for finding in run(side_by_side(state, **nodes), {name: []}).findings] == ["bad"]


def ends_on(call, **more):
    builder = chain(model=says(call)).add_conditional_edges("model", lambda state: END)
    for name, node in more.items():
        builder.add_node(name, node)
    return builder


def test_a_call_that_ends_the_run_as_a_signal_is_fine_until_the_history_continues():
    made = run(ends_on(asks("c", name="Done")), {"messages": [HI]})
    assert made.findings == []
    assert codes(made.edit(append="And now?"), "error") == ["unanswered-tool-call"]
    forgotten = run(ends_on(asks("c"), tools=ToolNode([bugs.look])), {"messages": [HI]})
    assert codes(forgotten, "error") == ["unanswered-tool-call"]


def test_a_loop_that_counts_a_list_and_appends_a_fixed_one_doubles_nothing():
    builder = chain(a=lambda state: {"log": ["plan", "act"], "value": len(state["log"])})
    assert codes(run(builder.add_conditional_edges("a", lambda state: END if state["value"] > 3 else "a"))) == []


def test_each_message_of_a_repeated_fault_is_named():
    [finding] = run(chain(a=says(answers("c", id="1"), answers("d", id="2"))), {"messages": [HI]}).findings
    assert (finding.count, finding.message_id, finding.other_messages) == (1, "1", ["2"])


def test_a_reducer_that_did_not_run_is_not_named(cli):
    fields = schema(first=Annotated[list | None, operator.add], log=Annotated[list, operator.add])
    made = run(chain(fields, a=writes(first=[1], log={"__overwrite__": [2]}), b=writes(first=[2])), {"log": [1]})
    shown = cli.text("show", made.id, "--at", 1)
    assert "operator.add" not in shown and "skipped by Overwrite" in shown and "first value" in shown
    assert "operator.add" in cli.text("show", made.id, "--at", 2)


def test_a_first_write_with_no_id_is_cured_by_the_printed_declaration():
    """Not in test_fixes.py, since only an older LangGraph has this bug."""

    def replying(declared):
        return chain(schema(messages=declared), reply=lambda state: {"messages": [("ai", "Hello")]})

    graph = replying(Annotated[list | None, add_messages])
    [stored] = graph.compile().invoke({})["messages"]
    found = [item for item in statereel.run(graph, {}).findings if item.code == "missing-id"]
    assert len(found) == (0 if getattr(stored, "id", None) else 1)
    for finding in found:
        names = {}
        exec(finding.fix.replace("# Needs: ", ""), names)
        fixed = statereel.run(replying(names["__annotations__"]["messages"]), {})
        assert fixed.snapshots[-1].values["messages"][0]["id"] and codes(fixed) == []
