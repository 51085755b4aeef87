"""Bugs in routing, reads and reducers, each with the place for its fix and the right result."""

from tests.support.pasting import Case

_STATE = """
class State(TypedDict):
    log: Annotated[list[str], operator.add]
    x: int
def logs(name):
    return lambda state: {"log": [name]}
"""

CASES = {
    "goto": Case(
        "goto-beside-edge",
        _STATE
        + """
def a(state):
    destination, update = "c", {}
    return Command(goto=destination)  # buggy
builder = chain(State, a=a).add_node("b", logs("b")).add_node("c", logs("c"))
builder.add_edge("a", "b")  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["c"],
        at=1,
    ),
    "goto-and-router": Case(
        "goto-beside-edge",
        _STATE
        + """
def a(state):
    update = {"x": 2}
    return Command(goto="b", update=update)  # buggy
builder = chain(State, a=a).add_node("b", logs("b")).add_node("c", logs("c"))
builder.add_conditional_edges("a", lambda s: "c" if s["x"] == 2 else "b")
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["c"],
        at=1,
    ),
    "router": Case(
        "router-beside-edge",
        _STATE
        + """
def router(state):
    return "c"
builder = chain(State, a=lambda s: {}).add_node("b", logs("b")).add_node("c", logs("c"))
builder.add_conditional_edges("a", router, ["b", "c"]).add_edge("a", "b")  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["c"],
        at=1,
    ),
    "router-assigns": Case(
        "mutated-in-place",
        _STATE
        + """
def a(state):
    destination, new_value = "b", 2
    return {}  # buggy
def router(state):
    state["x"] = 2
    return "b"
builder = chain(State, a=a).add_node("b", lambda s: {"log": [str(s["x"])]})
builder.add_conditional_edges("a", router)  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["2"],
        at=1,
    ),
    "uneven": Case(
        "join-ran-twice",
        _STATE
        + """
builder = side_by_side(State, quick=logs("quick"), slow=logs("slow")).add_node("slower", logs("slower"))
builder.add_edge("slow", "slower").add_node("join", logs("join"))
builder.add_edge("quick", "join").add_edge("slower", "join")  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["quick", "slow", "slower", "join"],
        at=2,
    ),
    "uneven-and-routed": Case(
        "join-ran-twice",
        _STATE
        + """
join = logs("join")
builder = side_by_side(State, quick=logs("quick"), slow=logs("slow")).add_node("slower", logs("slower"))
builder.add_node("join", join)  # buggy
builder.add_conditional_edges("slow", lambda s: "slower", ["slower", END])
builder.add_edge("quick", "join").add_edge("slower", "join")
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["quick", "slow", "slower", "join"],
        at=2,
    ),
    "one-branch-taken": Case(
        "join-never-ran",
        _STATE
        + """
join = logs("join")
builder = StateGraph(State).add_node("a", logs("a")).add_node("b", logs("b"))
builder.add_conditional_edges(START, lambda s: "a", ["a", "b"])
builder.add_node("join", join).add_edge(["a", "b"], "join")  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["a", "join"],
        at=1,
    ),
    "beside-its-writer": Case(
        "read-too-early",
        _STATE
        + """
def report(state):
    return {"log": [str(state.get("x"))]}
builder = StateGraph(State).add_node("count", lambda s: {"x": 2})
builder.add_node("report", report)  # buggy
result = builder.add_edge(START, "count").add_edge(START, "report").compile().invoke({"log": []})["log"]
""",
        right=["2"],
        at=1,
    ),
    "misspelt": Case(
        "unknown-destination",
        _STATE
        + """
def router(state):
    return "finnish"  # buggy
builder = chain(State, a=lambda s: {}).add_node("finish", logs("finish")).add_conditional_edges("a", router)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["finish"],
        at=1,
    ),
    "not-in-the-map": Case(
        "unknown-destination",
        _STATE
        + """
def router(state):
    return END
builder = chain(State, a=logs("a")).add_node("b", logs("b"))
builder.add_conditional_edges("a", router, {"b": "b"})  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["a"],
        at=0,
    ),
    "in-the-parent": Case(
        "unknown-destination",
        _STATE
        + """
def leave(state):
    return Command(goto="outer")  # buggy
builder = chain(State, inner=chain(State, leave=leave).compile()).add_node("outer", logs("outer"))
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["outer"],
        at=2,
    ),
    "nothing-to-send": Case(
        "dead-end",
        _STATE
        + """
def fan_out(state):
    sends = [Send("work", {"x": n}) for n in range(state["x"] - 1)]
    return sends  # buggy
choices = ["work", "total"]
choices.pop()  # buggy
builder = chain(State, plan=lambda s: {}).add_node("work", logs("work")).add_node("total", logs("total"))
builder.add_conditional_edges("plan", fan_out, choices).add_edge("work", "total")
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["total"],
        at=1,
    ),
    "never-counted": Case(
        "endless-loop",
        _STATE
        + """
def attempt(state):
    new_value = state["x"] + 1
    return {"log": ["tried"]}  # buggy
builder = chain(State, attempt=attempt).add_conditional_edges("attempt", lambda s: END if s["x"] > 2 else "attempt")
result = builder.compile().invoke({"x": 1}, {"recursion_limit": 20})["x"]
""",
        right=3,
        at=1,
    ),
    "no-way-out": Case(
        "endless-loop",
        _STATE
        + """
def is_done(state):
    return len(state["log"]) > 3
builder = chain(State, a=logs("a"), b=logs("b"))
builder.add_edge("b", "a")  # buggy
result = builder.compile().invoke({"x": 1}, {"recursion_limit": 20})["log"]
""",
        right=["a", "b", "a", "b"],
    ),
    "narrow-node": Case(
        "hidden-field",
        _STATE
        + """
class Narrow(TypedDict):
    log: Annotated[list[str], operator.add]
    pass  # buggy
def look(state: Narrow):
    return {"log": [str(state.get("x"))]}
builder = chain(State, look=look)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["1"],
        at=1,
    ),
    "narrow-router": Case(
        "hidden-field",
        _STATE
        + """
class Narrow(TypedDict):
    log: Annotated[list[str], operator.add]
    pass  # buggy
def a(state: Narrow):
    return {}
builder = chain(State, a=a).add_node("b", logs("b")).add_conditional_edges("a", lambda s: "b" if s.get("x") else END)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["b"],
        at=1,
    ),
    "not-sent": Case(
        "hidden-field",
        _STATE
        + """
def fan_out(state):
    payload = {"item": "a"}
    pass  # buggy
    return [Send("work", payload)]
builder = StateGraph(State).add_node("work", lambda s: {"log": [str(s["x"])]}).add_conditional_edges(START, fan_out)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["1"],
        at=0,
    ),
    "only-the-parents": Case(
        "hidden-field",
        _STATE
        + """
class Inner(TypedDict):
    log: Annotated[list[str], operator.add]
    pass  # buggy
builder = chain(State, inner=chain(Inner, look=lambda s: {"log": [str(s.get("x"))]}).compile())
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["1"],
        at=2,
    ),
    "as-an-attribute": Case(
        "missing-field",
        _STATE
        + """
def look(state):
    value = state.x  # buggy
    return {"log": [str(value)]}
builder = chain(State, look=look)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["1"],
        at=0,
    ),
    "as-a-key": Case(
        "missing-field",
        """
class State(BaseModel):
    x: int
def look(state):
    value = state["x"]  # buggy
    return {"x": value + 1}
result = chain(State, look=look).compile().invoke({"x": 1})["x"]
""",
        right=2,
        at=0,
    ),
    "a-str-for-a-list": Case(
        "update-refused",
        _STATE
        + """
def write(state):
    value = "a"
    return {"log": value}  # buggy
builder = chain(State, write=write)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["a"],
        at=0,
    ),
    "none": Case(
        "update-refused",
        _STATE
        + """
def write(state):
    value = None
    return {"log": value}  # buggy
builder = chain(State, write=write)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=[],
        at=0,
    ),
    "dicts-added": Case(
        "update-refused",
        """
class State(TypedDict):
    x: Annotated[dict, operator.add]  # buggy
result = chain(State, write=lambda s: {"x": {"a": 1}}).compile().invoke({})["x"]
""",
        right={"a": 1},
        at=0,
    ),
    "from-none": Case(
        "update-refused",
        """
class State(TypedDict):
    x: Annotated[Optional[list], operator.add]  # buggy
result = chain(State, write=lambda s: {"x": ["a"]}).compile().invoke({"x": None})["x"]
""",
        right=["a"],
        at=0,
    ),
    "a-destination": Case(
        "update-refused",
        _STATE
        + """
def a(state):
    value = "b"
    return value  # buggy
builder = chain(State, a=a).add_node("b", logs("b"))
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["b"],
        at=0,
    ),
    "nested": Case(
        "wrong-type",
        _STATE
        + """
def write(state):
    items = ["a", "b"]
    return {"log": [items]}  # buggy
builder = chain(State, write=write)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["a", "b"],
        at=1,
    ),
    "a-dict-for-a-model": Case(
        "wrong-type",
        """
class Person(BaseModel):
    name: str
class State(TypedDict):
    x: Person
def write(state):
    value = {"name": "Ada"}
    return {"x": value}  # buggy
result = getattr(chain(State, write=write).compile().invoke({})["x"], "name", None)
""",
        right="Ada",
        at=1,
    ),
    "out-of-range": Case(
        "invalid-state",
        """
class State(BaseModel):
    x: int = Field(0, ge=0)
def write(state):
    update = {"x": -1}
    return update  # buggy
result = chain(State, write=write).compile().invoke({"x": 1})["x"]
""",
        right=1,
        at=1,
    ),
    "appended-and-returned": Case(
        "applied-twice",
        _STATE
        + """
def write(state):
    new_items = ["a"]
    state["log"].extend(new_items)  # buggy
    return {"log": new_items}  # buggy
builder = chain(State, write=write)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["a"],
        at=1,
    ),
    "reducer-in-place": Case(
        "applied-twice",
        """
def merge(old, new):
    old.extend(new)
    return old
class State(TypedDict):
    x: Annotated[list, merge]  # buggy
builder = chain(State, write=lambda s: {"x": ["a"]}).add_conditional_edges("write", lambda s: END)
result = builder.compile().invoke({})["x"]
""",
        right=["a"],
        at=1,
    ),
    "reducer-returns-nothing": Case(
        "write-lost",
        """
def merge(old, new):
    old.update(new)
class State(TypedDict):
    x: Annotated[dict, merge]  # buggy
result = chain(State, write=lambda s: {"x": {"a": 1}}).compile().invoke({})["x"]
""",
        right={"a": 1},
        at=1,
    ),
    "last-one-wins": Case(
        "write-lost",
        """
def merge(old, new):
    return new
class State(TypedDict):
    x: Annotated[list, merge]  # buggy
result = side_by_side(State, a=lambda s: {"x": ["a"]}, b=lambda s: {"x": ["b"]}).compile().invoke({})["x"]
""",
        right=["a", "b"],
        at=1,
    ),
    "no-empty-value": Case(
        "reducer-skipped",
        """
def merge(old, new):
    return (old or []) + [item.upper() for item in new]
class State(TypedDict):
    x: Annotated[Optional[list], merge]  # buggy
result = chain(State, write=lambda s: {"x": ["a"]}).compile().invoke({})["x"]
""",
        right=["A"],
        at=1,
    ),
    "one-key": Case(
        "write-lost",
        """
class State(TypedDict):
    x: Annotated[dict, operator.or_]
def node(own_key):
    def write(state):
        value = own_key
        return {"x": {"answer": value}}  # buggy
    return write
result = side_by_side(State, a=node("a"), b=node("b")).compile().invoke({})["x"]
""",
        right={"a": "a", "b": "b"},
        at=1,
    ),
    "beside-overwrite": Case(
        "write-lost",
        _STATE
        + """
builder = chain(State, reset=lambda s: {"log": Overwrite(["reset"])}).add_node("b", logs("b"))
builder.add_edge(START, "b")  # buggy
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["reset", "b"],
        at=1,
    ),
    "before-a-handoff": Case(
        "write-lost",
        _STATE
        + """
def leave(state):
    update = {"log": ["left"]}
    pass  # buggy
    return Command(graph=Command.PARENT, update=update)
inner = chain(State, count=lambda s: {"x": 2}, leave=leave).compile()
result = chain(State, inner=inner).compile().invoke({"x": 1})["x"]
""",
        right=2,
        at=2,
    ),
    "not-the-parents": Case(
        "write-lost",
        """
class Inner(TypedDict):
    city: str
    forecast: str
class Outer(TypedDict):
    city: str
    pass  # buggy
inner = chain(Inner, look=lambda s: {"forecast": "rain"}).compile()
result = chain(Outer, inner=inner).compile().invoke({"city": "Oslo"}).get("forecast")
""",
        right="rain",
        at=2,
    ),
    "not-the-subgraphs": Case(
        "dropped-key",
        _STATE
        + """
class Job(TypedDict):
    x: int
    pass  # buggy
builder = chain(State, inner=chain(Job, work=logs("a")).compile())
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["a"],
        at=2,
    ),
    "misspelt-key": Case(
        "dropped-key",
        """
class State(TypedDict):
    summary: str
def write(state):
    value = "text"
    return {"sumary": value}  # buggy
result = chain(State, write=write).compile().invoke({"summary": ""})["summary"]
""",
        right="text",
        at=1,
    ),
    "a-like-name": Case(
        "dropped-key",
        """
class State(TypedDict):
    question: str
    pass  # buggy
result = chain(State, split=lambda s: {"questions": ["b?"]}).compile().invoke({"question": "a?"})
""",
        right={"question": "a?", "questions": ["b?"]},
        at=1,
    ),
    "misspelt-input": Case(
        "dropped-key",
        """
class State(TypedDict):
    question: str
given = {"qestion": "a?"}
pass  # buggy
result = (chain(State, a=lambda s: {}).compile().invoke(given) or {}).get("question")
""",
        right="a?",
        at=0,
    ),
    "handed-back": Case(
        "conflicting-writes",
        """
class State(TypedDict):
    topic: str
    log: Annotated[list[str], operator.add]
def subgraph(name):
    builder = StateGraph(State)  # buggy
    return builder.add_node("write", lambda s: {"log": [name]}).add_edge(START, "write").compile()
result = side_by_side(State, a=subgraph("a"), b=subgraph("b")).compile().invoke({"topic": "t"})
""",
        right={"topic": "t", "log": ["a", "b"]},
        at=0,
    ),
    "whole-state": Case(
        "conflicting-writes",
        """
class State(TypedDict):
    topic: str
    one: int
    two: int
def a(state):
    state["one"] = 1
    return state  # buggy
result = side_by_side(State, a=a, b=lambda s: {"two": 2, "topic": s["topic"]}).compile().invoke({"topic": "t"})
""",
        right={"topic": "t", "one": 1, "two": 2},
        at=0,
    ),
    "a-list": Case(
        "value-replaced",
        """
class State(TypedDict):
    x: list[str]  # buggy
result = chain(State, write=lambda s: {"x": ["b"]}).compile().invoke({"x": ["a"]})["x"]
""",
        right=["a", "b"],
        at=1,
    ),
    "a-dict": Case(
        "value-replaced",
        """
class State(TypedDict):
    x: dict  # buggy
result = chain(State, write=lambda s: {"x": {"b": 2}}).compile().invoke({"x": {"a": 1}})["x"]
""",
        right={"a": 1, "b": 2},
        at=1,
    ),
    "reset-by-input": Case(
        "value-replaced",
        _STATE
        + """
graph = kept(chain(State, count=lambda s: {"x": s["x"] + 1}))
given = {"x": 0, "log": ["turn"]}
graph.invoke(given, config)
pass  # buggy
result = graph.invoke(given, config)["x"]
""",
        right=2,
        at=2,
    ),
    "numpy": Case(
        "not-serializable",
        """
import numpy
class State(TypedDict):
    hits: list[dict]
def rank(state):
    value = numpy.array([0.2, 0.6]).mean()
    pass  # buggy
    return {"hits": [{"score": value}]}
result = kept(chain(State, rank=rank)).invoke({}, config)["hits"]
""",
        right=[{"score": 0.4}],
    ),
    "live-object": Case(
        "not-serializable",
        """
import threading
class State(TypedDict):
    client: Any  # buggy
result = kept(chain(State, connect=lambda s: {"client": threading.Lock()})).invoke({}, config)["client"].locked()
""",
        right=False,
        at=1,
    ),
    "large-text": Case(
        "large-field",
        """
from langgraph.store.memory import InMemoryStore
class State(TypedDict):
    page: str
def fetch(state, runtime):
    key, value = "1", "x" * 1_200_000
    return {"page": value}  # buggy
store = InMemoryStore()
chain(State, fetch=fetch, think=lambda s: {}).compile(store=store).invoke({})
result = sum(len(item.value["value"]) for item in store.search(("page",)))
""",
        right=1_200_000,
        at=1,
    ),
    "streamed": Case(
        "private-field-streamed",
        """
class Answer(TypedDict):
    answer: str
class Question(TypedDict):
    question: str
class State(Question, Answer):
    draft: str
builder = StateGraph(State, input_schema=Question, output_schema=Answer)
graph = builder.add_node("a", lambda s: {"answer": "x", "draft": "y"}).add_edge(START, "a").compile()
pass  # buggy
result = [sorted(values) for values in graph.stream({"question": "?"}, stream_mode="values")]
""",
        right=[["question"], ["answer", "question"]],
        at=1,
    ),
    "retried": Case(
        "node-ran-again",
        _STATE
        + """
result, tries = [], []
def fetch(request):
    tries.append(request)
    if len(tries) == 1:
        raise ConnectionError
from langchain_core.tools import tool
@tool
def charge() -> str:
    "Charge."
    result.append("charged")
    return "paid"
def send(state):
    request = charge.invoke({})
    fetch(request)  # buggy
builder = StateGraph(State).add_node(send, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
builder.add_edge(START, "send").compile().invoke({"x": 1})
""",
        right=["charged"],
        at=1,
    ),
    "resumed": Case(
        "node-ran-again",
        _STATE
        + """
result, checkpointer = [], InMemorySaver()
def send(state):
    result.append("charged")
    if not graph.interrupt_before_nodes:
        interrupt("Send?")
builder = chain(State, send=send)
graph = builder.compile(checkpointer=checkpointer)  # buggy
graph.invoke({"x": 1}, config)
graph.invoke(None if graph.interrupt_before_nodes else Command(resume=True), config)
""",
        right=["charged"],
        at=1,
    ),
    "caught": Case(
        "interrupt-swallowed",
        _STATE
        + """
def approve(state):
    try:
        return {"log": [interrupt("Sure?")]}
    except KeyError:  # buggy
        pass  # buggy
    except Exception:
        return {"log": ["failed"]}
result = "__interrupt__" in kept(chain(State, approve=approve)).invoke({"x": 1}, config)
""",
        right=True,
        at=1,
    ),
    "asked": Case(
        "pause-abandoned",
        _STATE
        + """
graph, answer = kept(chain(State, approve=lambda s: {"log": [interrupt("Sure?")]})), "yes"
graph.invoke({"x": 1}, config)
graph.invoke({"x": 2}, config)  # buggy
result = graph.get_state(config).values["log"]
""",
        right=["yes"],
        at=1,
    ),
    "paused": Case(
        "pause-abandoned",
        _STATE
        + """
graph = chain(State, a=logs("a"), b=logs("b")).compile(checkpointer=InMemorySaver(), interrupt_before=["b"])
graph.invoke({"x": 1}, config)
graph.invoke({"x": 2}, config)  # buggy
result = graph.get_state(config).values["log"]
""",
        right=["a", "b"],
        at=2,
    ),
    "validated": Case(
        "not-stored",
        """
from pydantic import field_validator
class State(BaseModel):
    airport: str
    _upper = field_validator("airport")(lambda value: value.upper())
def first(state):
    update = {}
    pass  # buggy
    return update
result = chain(State, first=first).compile().invoke({"airport": "osl"})["airport"]
""",
        right="OSL",
        at=1,
    ),
    "a-new-default-each-time": Case(
        "not-stored",
        """
@dataclass
class State:
    seen: Annotated[list, operator.add]
    ticket: str = field(default_factory=lambda: uuid4().hex)
def look(state):
    update = {"seen": [state.ticket]}
    pass  # buggy
    return update
result = len(set(chain(State, a=look, b=look).compile().invoke({"seen": []})["seen"]))
""",
        right=1,
        at=2,
    ),
    "like-an-id": Case(
        "resume-ignored",
        _STATE
        + """
ticket = uuid4().hex
graph, answer = kept(chain(State, approve=lambda s: {"log": [interrupt("Sure?")[ticket]]})), {ticket: "yes"}
graph.invoke({"x": 1}, config)
graph.invoke(Command(resume=answer), config)  # buggy
result = graph.get_state(config).values["log"]
""",
        right=["yes"],
        at=0,
    ),
    "several-waiting": Case(
        "resume-ignored",
        _STATE
        + """
def ask(state):
    return {"log": [interrupt("Sure?")]}
graph, answer = kept(side_by_side(State, a=ask, b=ask)), "yes"
graph.invoke({"x": 1}, config)
graph.invoke(Command(resume=answer), config)  # buggy
result = graph.get_state(config).values["log"]
""",
        right=["yes", "yes"],
        at=0,
    ),
    "nothing-kept": Case(
        "resume-ignored",
        _STATE
        + """
builder = chain(State, approve=lambda s: {"log": [interrupt("Sure?")]})
graph = builder.compile()  # buggy
graph.invoke({"x": 1}, config)
result = graph.invoke(Command(resume="yes"), config)["log"]
""",
        right=["yes"],
        at=0,
    ),
    "router-raised": Case(
        "dead-end",
        _STATE
        + """
outages = [TimeoutError()]
def router(state):
    if outages:
        raise outages.pop()
    return "ship"
def pack(state):
    update = {"log": ["pack"]}
    return update  # buggy
builder = chain(State, pack=pack).add_node("ship", logs("ship"))
builder.add_conditional_edges("pack", router)  # buggy
graph = kept(builder)
try:
    graph.invoke({"x": 1}, config)
except TimeoutError:
    result = graph.invoke(None, config)["log"]
""",
        right=["pack", "ship"],
        at=1,
    ),
    "updated-whole": Case(
        "list-doubled",
        _STATE
        + """
graph = chain(State, a=logs("a"), b=logs("b"), last=lambda s: {})
graph = graph.compile(checkpointer=InMemorySaver(), interrupt_before=["last"])
items = [*graph.invoke({"x": 1}, config)["log"], "c"]
graph.update_state(config, {"log": items})  # buggy
result = graph.invoke(None, config)["log"]
""",
        right=["a", "b", "c"],
        at=3,
    ),
    "no-answer": Case(
        "resume-ignored",
        _STATE
        + """
graph, answer = kept(chain(State, ask=lambda s: {"log": [interrupt("First?"), interrupt("Second?")]})), "two"
graph.invoke({"x": 1}, config)
graph.invoke(Command(resume="one"), config)
graph.invoke(None, config)  # buggy
result = graph.get_state(config).values["log"]
""",
        right=["one", "two"],
        at=0,
    ),
    "pushed-whole": Case(
        "wrong-type",
        """
class State(TypedDict):
    stack: Annotated[list[str], lambda old, item: [*old, item]]
subgraph = chain(State, pay=lambda s: {"stack": "payment"}).compile()
def node(state):
    pass  # buggy
node = subgraph  # buggy
result = chain(State, inner=node).compile().invoke({"stack": "home"})["stack"]
""",
        right=["home", "payment"],
    ),
    "beside-a-handoff": Case(
        "write-lost",
        _STATE
        + """
def leave(state):
    return Command(graph=Command.PARENT, update={"log": ["left"], "x": state["x"]})
builder = chain(State, count=lambda s: {"x": 2}).add_node(leave)
builder.add_edge(START, "leave")  # buggy
result = chain(State, inner=builder.compile()).compile().invoke({"x": 1})["x"]
""",
        right=2,
    ),
    "list-given-again": Case(
        "list-doubled",
        _STATE
        + """
graph, new_items = kept(chain(State, a=logs("a"))), ["second"]
given = {"log": graph.invoke({"log": ["first"]}, config)["log"] + new_items}
pass  # buggy
result = graph.invoke(given, config)["log"]
""",
        right=["first", "a", "second", "a"],
    ),
    "not-in-the-send": Case(
        "missing-field",
        _STATE
        + """
def fan_out(state):
    payload, value = {"x": 1}, "Oslo"
    pass  # buggy
    return [Send("look", payload)]
def look(state):
    return {"log": [state["city"]]}
builder = StateGraph(State).add_node(look).add_conditional_edges(START, fan_out)
result = builder.compile().invoke({"x": 1})["log"]
""",
        right=["Oslo"],
        at=0,
    ),
    "a-lock-in-a-question": Case(
        "not-serializable",
        _STATE
        + """
import threading
def ask(state):
    payload = {"text": "Go on?", "held": {"lock": threading.Lock()}}
    pass  # buggy
    return {"log": [interrupt(payload)]}
result = kept(chain(State, ask=ask)).invoke({"x": 1}, config)["__interrupt__"][0].value
""",
        right={"text": "Go on?", "held": {}},
    ),
    "a-lock-in-a-send": Case(
        "not-serializable",
        _STATE
        + """
import threading
def fan_out(state):
    payload = {"x": 1, "lock": threading.Lock()}
    pass  # buggy
    return [Send("look", payload)]
builder = chain(State, plan=logs("plan")).add_node("look", logs("look")).add_conditional_edges("plan", fan_out)
builder.compile().invoke({"x": 1})
result = kept(builder).invoke({"x": 1}, config)["log"]
""",
        right=["plan", "look"],
    ),
}
