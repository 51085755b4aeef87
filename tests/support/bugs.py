"""For each finding: a small graph that has the bug, and the same graph with the finding's fix applied."""

import operator
import threading
from typing import Annotated, Any, TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage, trim_messages
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.channels import UntrackedValue
from langgraph.graph import START, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, RetryPolicy
from pydantic import BaseModel

import statereel
from tests.support.features import AgentState, agent, newer
from tests.support.graphs import State, answers, asks, chain, side_by_side

ToolCallLimitMiddleware = newer("langchain.agents.middleware", "ToolCallLimitMiddleware")


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def says(*messages):
    return lambda state: {"messages": list(messages)}


def schema(**fields):
    return TypedDict("Fields", fields, total=False)


def unanswered_tool_call(fixed):
    return chain(
        model=says(asks("c")),
        cancel=says(*[ToolMessage("Cancelled.", tool_call_id="c")] * fixed),
        reply=says(AIMessage("Bye")),
    )


def orphan_tool_result(fixed):
    def trim(state):
        kept = trim_messages(state["messages"], max_tokens=3, token_counter=len, start_on="human" if fixed else None)
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *kept]}

    return chain(talk=says(("human", "hi"), asks("c"), answers("c"), AIMessage("ok"), ("human", "more")), trim=trim)


def tool_result_order(fixed):
    steps = {"remind": says(("human", "Hurry")), "tools": says(answers("c"))}
    return chain(model=says(asks("c")), **dict(reversed(steps.items()) if fixed else steps))


def conflicting_writes(fixed):
    fields = schema(notes=Annotated[list, operator.add] if fixed else list)
    return side_by_side(fields, a=lambda s: {"notes": ["a"]}, b=lambda s: {"notes": ["b"]})


def invalid_state(fixed):
    class Counted(BaseModel):
        count: int = 0

    return chain(Counted, count=lambda s: {"count": 3 if fixed else "three"})


def remove_not_applied(fixed):
    fields = schema(messages=Annotated[list, add_messages if fixed else operator.add])
    return chain(fields, talk=says(AIMessage("old", id="a")), forget=says(RemoveMessage(id="a")))


def not_serializable(fixed):
    fields = schema(client=Annotated[Any, UntrackedValue] if fixed else Any)
    return chain(fields, connect=lambda s: {"client": {"pool": [threading.Lock()]}})


def dropped_key(fixed):
    return chain(schema(summary=str), write=lambda s: {"summary" if fixed else "sumary": "text"})


def mutated_in_place(fixed):
    def add(state):
        if fixed:
            return {"value": [*state["value"], 2]}
        state["value"].append(2)
        return {}

    return chain(begin=lambda s: {"value": [1]}, add=add)


def list_doubled(fixed):
    return chain(begin=lambda s: {"log": ["a"]}, add=lambda s: {"log": ["b"] if fixed else [*s["log"], "b"]})


def history_resent(fixed):
    """The bug is the client's: see how the tests call it."""
    return chain(reply=says(("ai", "Hello")))


@tool
def look() -> str:
    """Look."""
    return "nothing yet"


def repeated_tool_call(fixed):
    model = Scripted(messages=iter([*(asks(f"c{n}") for n in range(4)), AIMessage("I give up")]))
    if fixed:
        return agent(model, [look], middleware=[ToolCallLimitMiddleware(run_limit=2)])
    return agent(model, [look])


class Named(AgentState):
    name: str


@tool
def set_name(call: Annotated[str, InjectedToolCallId]) -> Command:
    """Set."""
    return Command(update={"name": "Ada", "messages": [answers(call)]})


@tool
def get_name(state: Annotated[dict, InjectedState]) -> str:
    """Get."""
    return state.get("name", "nobody")


def stale_read(fixed):
    one, two = asks("a", name="set_name"), asks("b", name="get_name")
    turns = [one, two] if fixed else [AIMessage("", tool_calls=[*one.tool_calls, *two.tool_calls])]
    return agent(Scripted(messages=iter([*turns, AIMessage("ok")])), [set_name, get_name], state_schema=Named)


def overwritten_unread(fixed):
    fields = schema(cost=Annotated[int, operator.add] if fixed else int)
    return chain(fields, search=lambda s: {"cost": 2}, answer=lambda s: {"cost": 3})


def node_ran_again(fixed):
    policy, tries = RetryPolicy(initial_interval=0, jitter=False), []

    def fetch(request):
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionError

    def send(state):
        look.invoke({})
        RunnableLambda(fetch).with_retry(wait_exponential_jitter=False).invoke("") if fixed else fetch("")

    return StateGraph(State).add_node(send, retry_policy=policy).add_edge(START, "send")


def private_field_streamed(fixed):
    public = schema(answer=str)
    builder = StateGraph(schema(answer=str, draft=str), output_schema=public)
    builder.add_node("a", lambda s: {"answer": "x", "draft": "y"}).add_edge(START, "a")
    return chain(public, agent=builder.compile()) if fixed else builder


def large_field(fixed):
    def fetch(state, runtime):
        if fixed:
            runtime.store.put(("pages",), "1", {"value": "x" * 1_200_000})
        return {"value": "1" if fixed else "x" * 1_200_000}

    return chain(fetch=fetch, think=lambda s: {"other": len(s["value"])})


BUGS = {
    function.__name__.replace("_", "-"): function
    for function in (
        unanswered_tool_call, orphan_tool_result, tool_result_order, conflicting_writes, invalid_state,
        remove_not_applied, not_serializable, dropped_key, mutated_in_place, list_doubled, history_resent,
        repeated_tool_call, stale_read, overwritten_unread, node_ran_again, private_field_streamed, large_field,
    )
}  # fmt: skip


def record(code, fixed):

    run = statereel.run(BUGS[code](fixed), {"messages": [("human", "hi")]} if code in CHATS else {})
    if code == "history-resent":
        run = run.invoke({"messages": [*([] if fixed else [("human", "hi"), ("ai", "Hello")]), ("human", "more")]})
    return run


CHATS = ("history-resent", "repeated-tool-call", "stale-read")
