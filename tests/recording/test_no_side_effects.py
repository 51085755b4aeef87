"""A recorded graph does what it does unrecorded, and the record says what it did."""

import operator
import sqlite3
import threading
from collections import deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, ConfigDict, Field, computed_field, field_validator, model_validator

import statereel
from statereel.codec.encoder import Encoder
from statereel.codec.serialization import deserialize
from statereel.execution.actions import perform
from statereel.execution.session import Session
from statereel.model.continuation import departures, run_departures
from statereel.model.requests import ApplyEdit, Cursor, Edit, Options
from statereel.model.values import Values
from statereel.storage import Store
from tests.support.graphs import State, chain, codes, last, said, side_by_side

THREAD = {"configurable": {"thread_id": "1"}}


def stories(run):
    return [snapshot.story for snapshot in run.snapshots]


# Values


class Todo(BaseModel):
    model_config = ConfigDict(validate_assignment=True)
    status: str = "open"


def test_an_assignment_that_is_validated_is_seen():
    def finish(state):
        state["value"][0].status = "done"

    run = statereel.run(chain(plan=lambda s: {"value": [Todo()]}, finish=finish), {})
    assert [snapshot.values["value"] for snapshot in run.snapshots[1:]] == [[{"status": "open"}], [{"status": "done"}]]


@pytest.mark.parametrize("wrap", [lambda part: part, lambda part: [part], lambda part: {"in": [{"deep": part}]}])
def test_reordered_keys_are_seen(wrap):
    part = {"a": "x" * 500, "b": 2}
    run = statereel.run(chain(move=lambda s: part.update(a=part.pop("a"))), {"value": wrap(part)})
    assert repr(last(run)["value"]) == repr(wrap(part)) != repr(run.snapshots[0].values["value"])


def test_no_validator_or_default_factory_is_called_more_often():
    calls = []

    class Inner(BaseModel):
        size: int = Field(ge=0)

        def model_post_init(self, context):
            calls.append("post init")

    class Counted(BaseModel):
        doc: dict = {}
        inner: Inner | None = None
        default: list = Field(default_factory=lambda: calls.append("factory") or [])
        hops: int = 0

        @field_validator("hops", "default", mode="before")
        @classmethod
        def note(cls, value):
            calls.append("field")
            return value

        @model_validator(mode="after")
        def count(self):
            self.doc["inner"]["hops"] += 1
            return self

    graph = chain(Counted, read=lambda s: {"hops": s.doc["inner"]["hops"], "inner": {"size": -1}}).compile()
    graph.invoke({"doc": {"inner": {"hops": 0}}, "inner": {"size": 1}})
    alone, calls[:] = list(calls), []
    run = statereel.run(graph, {"doc": {"inner": {"hops": 0}}, "inner": {"size": 1}})
    assert (run.output["hops"], calls) == (1, alone)
    assert list(run.snapshots[-1].invalid) == ["inner"]


def test_an_iterator_in_a_pydantic_state_is_not_used_up():
    class Digits(BaseModel):
        digits: list[int] = []
        total: int = 0

    graph = chain(Digits, a=lambda s: {"digits": map(int, "123")}, b=lambda s: {"total": sum(s.digits)})
    assert statereel.run(graph, {}).output["total"] == 6


# The config


class Budget(TypedDict):
    i: int
    remaining_steps: RemainingSteps


def test_the_recursion_limit_is_the_graphs():
    builder = chain(Budget, tick=lambda s: {"i": s["i"] + 1})
    graph = builder.add_conditional_edges("tick", lambda s: END if s["remaining_steps"] <= 2 else "tick").compile()
    config = {"recursion_limit": 10}
    assert statereel.run(graph, {"i": 0}, config=config).output == graph.invoke({"i": 0}, config) == {"i": 8}
    endless = statereel.run(chain(spin=lambda s: Command(goto="spin")), {}, config=config)
    assert (endless.status, endless.error.type) == ("failed", "GraphRecursionError")


def test_the_whole_config_reaches_the_graph_and_holds_on_continuing():
    running, most, names = [], [], []

    def tenant(state, config):
        running.append(1)
        threading.Event().wait(0.02)
        most.append(len(running))
        running.pop()
        return {"log": [(config["metadata"]["tenant"], "mine" in config["tags"], config["configurable"]["user"])]}

    class Names(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, **kwargs):
            names.append(kwargs["name"])

    graph = StateGraph(State).add_node(tenant).add_conditional_edges(START, lambda s: [Send("tenant", {})] * 4)
    config = {"metadata": {"tenant": "acme"}, "tags": ["mine"], "max_concurrency": 1, "run_name": "job"}
    run = statereel.run(graph, {}, config=config | {"callbacks": [Names()], "configurable": {"user": "ada"}})
    again = statereel.load(run.id, graph).invoke(at=0)
    assert run.output == again.output and run.output["log"] == [["acme", True, "ada"]] * 4
    assert set(most) == {1} and names[0] == "job"


PROJECT = """
from dataclasses import dataclass
from typing import TypedDict
from langgraph.graph import START, StateGraph

@dataclass
class Settings:
    model: str = "default"

class State(TypedDict, total=False):
    seen: list

def pick(state, config, runtime):
    return {"seen": [config["configurable"].get("model"), runtime.context.model]}

def save(state, runtime):
    for key in ("tea", "coffee", "a walk"):
        runtime.store.put(("likes",), key, {"text": key, "other": "zzzzzz"})

def find(state, runtime):
    return {"seen": [item.key for item in runtime.store.search(("likes",), query="toffee", limit=1)]}

def embed(texts):
    return [[float(text.count(letter)) for letter in "tefzw"] for text in texts]

configured = StateGraph(State, context_schema=Settings).add_node(pick).add_edge(START, "pick").compile()
searching = StateGraph(State).add_sequence([save, find]).add_edge(START, "save").compile()
"""


@pytest.fixture
def project(write):
    write("served/served_agent.py", PROJECT)
    graphs = '{"configured": "./served_agent.py:configured", "searching": "./served_agent.py:searching"}'
    index = '{"embed": "./served_agent.py:embed", "dims": 5, "fields": ["text"]}'
    return write("served/langgraph.json", f'{{"graphs": {graphs}, "store": {{"index": {index}}}}}')


def test_a_served_graph_sees_context_and_configurable_mirrored(project):
    run = statereel.run(f"{project}:configured", {}, context={"model": "mine"})
    assert run.output["seen"] == ["mine", "mine"]
    assert run.invoke(at=0, context={"model": "other"}).output["seen"] == ["other", "other"]
    assert statereel.run(f"{project}:configured", {}, config={"model": "set", "x": 1}).output["seen"] == ["set", "set"]
    plain = statereel.run(f"{project.parent}/served_agent.py:configured", {}, context={"model": "mine"})
    assert plain.output["seen"] == [None, "mine"]


def test_a_connection_in_the_context_stops_neither_an_edit_nor_its_holder():
    @dataclass
    class Context:
        db: Any
        limit: int

    def read(state, runtime):
        return {"value": runtime.context.db.execute("SELECT 7").fetchone()[0]}

    builder = StateGraph(State, context_schema=Context).add_node("a", lambda s: {"other": 1}).add_node(read)
    builder.add_edge(START, "a")
    builder.add_conditional_edges("a", lambda s, runtime: "read" if s["other"] < runtime.context.limit else END)
    run = statereel.run(builder, {}, context={"db": sqlite3.connect(":memory:"), "limit": 5})
    assert run.edit({"other": 2}, at=1).invoke().output["value"] == 7
    elsewhere = statereel.load(run.id, builder)
    assert [elsewhere.preview({"other": n}, at=1).next for n in (4, 5)] == [["read"], []]
    with pytest.raises(statereel.Refused, match="Give the context again"):
        elsewhere.edit({"other": 2}, at=1).invoke()


def test_a_placeholder_is_never_stored_as_the_setting_itself():
    graph = chain(a=lambda s: {})
    run = statereel.run(graph, {}, context={"db": threading.Lock(), "n": 1}, config={"metadata": {"a": object()}})
    shown = Options(context=run.context | {"n": 2})
    with Store() as store, pytest.raises(statereel.Refused, match="Give the context again"):
        perform(Session(store, graph=graph), ApplyEdit(Cursor(run.id), Edit("update", value={"value": 1}), shown))
    elsewhere = statereel.load(run.id, graph)
    with pytest.raises(statereel.Refused, match="Give the config again"):
        elsewhere.invoke(at=0, context={"n": 2})
    assert elsewhere.invoke(at=0, context={"n": 2}, config={"metadata": {"a": 1}}).status == "done"


def test_a_send_that_carries_an_untracked_lock_can_be_continued():
    schema = TypedDict("S", {"lock": Annotated[object, UntrackedValue], "log": Annotated[list, operator.add]})
    builder = chain(schema, make=lambda s: {"lock": threading.Lock()}).add_node("work", lambda s: {"log": [s["n"]]})
    builder.add_conditional_edges("make", lambda s: [Send("work", {"lock": s["lock"], "n": 1})])
    run = statereel.run(builder, {})
    assert run.invoke(at=1).output["log"] == [1] == run.edit({"log": []}, at=1).invoke().output["log"]


# The store


def remember(state, runtime):
    runtime.store.put(("users", "a/b"), "drink", {"likes": state["value"]})


def recall(state, runtime):
    item = runtime.store.get(("users", "a/b"), "drink")
    return {"other": item.value["likes"] if item else "nothing"}


def test_a_store_that_we_supply_is_as_it_was_at_the_cursor(write):
    source = "from tests.recording.test_no_side_effects import chain, recall, remember\n"
    target = f"{write('remembers.py', source + 'graph = chain(a=recall, b=remember, c=recall)')}:graph"
    run = statereel.run(target, {"value": "tea"}).invoke({"value": "milk"})
    recalled = [snapshot.values["other"] for snapshot in run.snapshots if snapshot.nodes in (["a"], ["c"])]
    assert recalled == ["nothing", "tea", "tea", "milk"]
    assert last(run.invoke(at=0, pause_before="b"))["other"] == "nothing"
    assert run.invoke(at=2).output["other"] == "tea"
    # Another thread begins with what the last one left, and remembers that it did.
    second = statereel.run(target, {"value": "juice"})
    assert second.snapshots[1].values["other"] == last(second.invoke(at=0, pause_before="b"))["other"] == "tea"


def test_graph_objects_share_no_store():
    statereel.run(chain(b=remember), {"value": "tea"})
    assert statereel.run(chain(a=recall), {}).output["other"] == "nothing"


def test_a_put_by_the_router_on_start_is_there_on_continuing():
    def route(state):
        get_store().put(("users", "a/b"), "drink", {"likes": "tea"})
        return "recall"

    run = statereel.run(StateGraph(State).add_node(recall).add_conditional_edges(START, route), {})
    assert run.snapshots[0].nodes == [] and run.invoke(at=0).output["other"] == "tea"


def test_a_put_before_an_interrupt_is_there_on_resuming():
    def ask(state, runtime):
        seen = runtime.store.get(("asked",), state["value"]) is not None
        runtime.store.put(("asked",), state["value"], {})
        return {"other": [seen, interrupt("?")]}

    assert statereel.run(chain(ask=ask), {"value": "once"}).invoke(resume=1).output["other"] == [True, 1]


def test_a_projects_store_has_its_index(project):
    run = statereel.run(f"{project}:searching", {})
    assert run.output["seen"] == ["coffee"] == run.invoke(at=1).output["seen"]


def test_the_graph_gets_its_own_store_and_no_stand_in():
    own = InMemoryStore()

    def look(state):
        get_store().put(("n",), "k", {"v": 1})
        return {"value": get_store() is own}

    run = statereel.run(chain(look=look).compile(store=own), {})
    assert run.output["value"] is True and [access.op for access in run.snapshots[1].tasks[0].store] == ["put"]
    assert statereel.run(chain(a=lambda s: {"value": isinstance(get_store(), InMemoryStore)}), {}).output["value"]


# Subgraphs


def test_a_subgraph_with_no_checkpointer_is_recorded():
    child = chain(misspell=lambda s: {"value": 1, "valeu": 2}).compile(checkpointer=False)
    run = statereel.run(chain(child=child), {})
    assert stories(run) == ["input", "child › input", "child › misspell", "child"] and codes(run) == ["dropped-key"]
    assert run.invoke(at=2).output == run.output and "starts it from its input" in departures(run, run.at(2))[0]
    assert statereel.run(chain(child=child), {}, pause_before="*").invoke(pause_before="*").status == "done"
    with pytest.raises(statereel.Refused, match="would ignore the edit"):
        run.edit({"value": 2}, at=1)


def test_a_graph_on_a_thread_of_its_own_is_recorded_and_keeps_its_history():
    innermost = chain(TypedDict("S", {"value": int}), count=lambda s: {"value": s.get("value", 0) + 1}).compile()
    inner = chain(innermost=innermost).compile(checkpointer=InMemorySaver())
    twice = chain(call=lambda s: {"log": [inner.invoke({"other": n}, THREAD)["value"] for n in (1, 2)]})
    run = statereel.run(twice, {})
    assert (run.status, run.output["log"]) == ("done", [1, 2])
    one_call = ["call › input", "call › innermost › input", "call › innermost › count", "call › innermost"]
    assert stories(run) == ["input", *one_call, *one_call, "call"]
    lanes = run.snapshots_by_namespace()
    assert len(lanes) == 5 and all(lane[0].parent_task in lanes for lane in lanes.values())


def test_a_graph_that_callbacks_do_not_reach_is_announced():
    inner = chain(a=lambda s: {"value": 1}).compile()

    def call(state):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inner.invoke, {}).result()

    run = statereel.run(chain(call=call, after=lambda s: {}), {})
    assert [task.missed_a_graph for snapshot in run.snapshots for task in snapshot.tasks] == [True, False]


def test_a_step_that_hands_off_is_recorded_with_what_arrived_and_what_did_not():
    calls = []

    def book(name):
        return lambda s: calls.append(name) or Command(graph=Command.PARENT, update={"log": [name]}, goto="pay")

    inner = side_by_side(flight=book("flight"), hotel=book("hotel"), plain=lambda s: {"value": "lost"}).compile()
    run = statereel.run(chain(planner=inner).add_node("pay", lambda s: {"other": "paid"}), {})
    step = run.snapshots[2]
    assert (step.path, step.nodes, step.next, step.changes) == (["planner"], ["flight", "hotel", "plain"], [], [])
    assert [[task.node] for task in step.tasks if task.handoff and task.handoff.arrived] == [run.output["log"]]
    assert [name for name, _ in step.tasks[2].writes] == ["value"] and "value" not in run.output
    assert run.invoke(at=2).output == run.output and len(calls) == 2
    with pytest.raises(statereel.Refused, match="command for the graph around it"):
        run.edit({"value": 1}, at=2)


# Our own faults


@pytest.mark.parametrize(
    "where", ["steps.changes_between", "node_activity.NodeRecorder._fields", "steps.TaskReader.writes"]
)
def test_a_fault_of_the_recorder_reads_as_ours_with_its_traceback(monkeypatch, where):
    ran = []

    def break_it(state):
        monkeypatch.setattr(f"statereel.recording.{where}", lambda *_: 1 / 0)

    run = statereel.run(chain(a=lambda s: {}, b=break_it, c=lambda s: ran.append(1)), {})
    assert (run.status, run.error.type, run.error.node, ran) == ("stopped", "StatereelError", None, [])
    assert "not your graph" in run.error.message and "statereel/recording" in run.error.traceback
    monkeypatch.undo()
    assert len(run.snapshots) == 2


def test_a_reducer_that_raises_while_we_watch_it_is_still_the_graphs_fault():
    run = statereel.run(side_by_side(a=lambda s: {"log": [1]}, b=lambda s: {"log": "text"}), {})
    assert (run.status, run.error.type) == ("failed", "TypeError")


# Where continuing differs from LangGraph's own


def test_a_second_question_is_asked_again_where_langgraph_reuses_the_first_answer():
    builder = chain(a=lambda s: {"value": [interrupt("Ship?"), interrupt("Charge?")]})
    first = statereel.run(builder, {})
    assert run_departures(first) == {}
    run = first.invoke(resume="yes")
    assert "invoke(None)" in departures(run, run.at(0))[0] and run.invoke().status == "paused"
    plain = builder.compile(checkpointer=InMemorySaver())
    for given in ({}, Command(resume="yes")):
        plain.invoke(given, THREAD)
    assert plain.invoke(None, THREAD)["value"] == ["yes", "yes"]


def test_a_router_that_raised_is_asked_again_where_langgraph_skips_it():
    def choose(state, config):
        return 1 / 0 if config["configurable"].get("outage") else "ship"

    builder = chain(pack=lambda s: {"value": "packed"}).add_node("ship", lambda s: {"other": "shipped"})
    run = statereel.run(builder.add_conditional_edges("pack", choose, ["ship"]), {}, config={"outage": True})
    assert "skip the router" in departures(run, run.at(0))[0] and run.invoke(config={"outage": False}).output["other"]
    plain = builder.compile(checkpointer=InMemorySaver())
    with pytest.raises(ZeroDivisionError):
        plain.invoke({}, {"configurable": {"thread_id": "1", "outage": True}})
    assert "other" not in plain.invoke(None, THREAD)


def test_a_fork_has_none_of_the_later_turns_where_langgraphs_does():
    def answer(state):
        return {"messages": AIMessage(" ".join(m.content for m in state["messages"] if m.type == "human"))}

    builder = chain(MessagesState, agent=chain(MessagesState, answer=answer).compile(checkpointer=True))
    first = statereel.run(builder, prompt="one")
    run, end = first.invoke(prompt="two"), len(first.snapshots) - 1
    assert list(run_departures(run)) == [end] and said(run.invoke(prompt="other", at=end).output)[-1] == "one other"
    plain = builder.compile(checkpointer=InMemorySaver())
    plain.invoke({"messages": ["one"]}, THREAD)
    fork = plain.get_state(THREAD).config
    plain.invoke({"messages": ["two"]}, THREAD)
    assert "two" in plain.invoke({"messages": ["other"]}, fork)["messages"][-1].content


# The code of a value's class

CALLED = []


class Lazy:
    def __init__(self):
        self.table, self._rows = "orders", None

    def __repr__(self):
        self._rows = CALLED.append("repr")
        return "Lazy"

    def __getattr__(self, name):
        CALLED.append(name)
        raise AttributeError(name)


class Box:
    def __init__(self, item):
        self.item = item

    def __repr__(self):
        return f"<{type(self).__name__} of {self.item}>"


class Basket(BaseModel):
    prices: list[int] = [1, 2]

    @computed_field
    def total(self) -> int:
        CALLED.append("total")
        return sum(self.prices)


class Till(Basket):
    drawer: str = Field("", exclude=True)


@dataclass
class Row:
    cell: Any = 1
    __getattr__ = Lazy.__getattr__


class Settings(dict):
    __getattr__ = Lazy.__getattr__


Pair = namedtuple("Pair", "left right")


class Shop(BaseModel):
    value: Any = None
    step: int = 0

    @computed_field
    def busy(self) -> bool:
        return CALLED.append("busy") is None


def shop_with(value):
    return chain(Shop, fill=lambda s: {"value": value}, copy=lambda s: Shop(value=s.value, step=1)).compile()


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Lazy(), "Lazy(table='orders')"),
        (Box(Lazy()), "Box(item=Lazy(table='orders'))"),
        ({1: Lazy(), 2: Basket()}, "{1: Lazy(table='orders'), 2: Basket(prices=[1, 2])}"),
        (Box(Box(3)), "<Box of <Box of 3>>"),
    ],
    ids=["own repr", "inside another", "inside a dict", "only formats"],
)
def test_a_repr_is_called_only_if_it_does_nothing_but_format(value, shown):
    graph = shop_with(value)
    CALLED.clear()
    run = statereel.run(graph, {})
    assert CALLED == []
    assert run.snapshots[-1].values["value"]["repr"] == shown


@pytest.mark.parametrize(
    "value",
    [Basket(), Till(), Row(), Row(Basket()), Settings(a=1), deque([Basket()]), Pair(Row(), 2), {1: [Basket()]}],
    ids=lambda value: type(value).__name__,
)
def test_no_computed_field_or_getattr_runs_and_the_value_comes_back(value):
    graph = shop_with(value)
    CALLED.clear()
    run = statereel.run(graph, {})
    assert CALLED == []
    table = Values()
    assert deserialize(table, Encoder(table).put(value)) == value
    assert run.status == "done"
