"""Graphs for a real Agent Server to serve. Its environment has no statereel, so this file stands alone."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel


@dataclass
class Context:
    greeting: str = "Hello"


class Order(BaseModel):
    item: str
    count: int = 1


class Chat(MessagesState):
    order: Order


def take(state: Chat):
    return {"order": Order(item=state["messages"][-1].content)}


def answer(state: Chat, runtime: Runtime[Context], config):
    greeting = (runtime.context or Context()).greeting
    mark = config["configurable"].get("mark", ".")
    return {"messages": [AIMessage(f"{greeting}, one {state['order'].item}{mark}")]}


chat = StateGraph(Chat, context_schema=Context).add_sequence([take, answer]).add_edge(START, "take").compile()


class Adder(BaseChatModel):
    _llm_type = "adder"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if messages[-1].type == "tool":
            reply = AIMessage(f"It is {messages[-1].content}.")
        else:
            reply = AIMessage("", tool_calls=[{"name": "add", "args": {"a": 1, "b": 2}, "id": "call-1"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def add(a: int, b: int):
    """Adds two numbers."""
    return a + b


agent = create_agent(Adder(), [add], middleware=[HumanInTheLoopMiddleware({"add": True})])


class Work(TypedDict, total=False):
    log: Annotated[list, operator.add]
    count: int
    until: int


def logs(name):
    return lambda state: {"log": [name]}


loop = (
    StateGraph(Work)
    .add_node("tick", lambda state: {"count": state["count"] + 1})
    .add_edge(START, "tick")
    .add_conditional_edges("tick", lambda state: "tick" if state["count"] < state["until"] else END, ["tick", END])
    .compile()
)

innermost = StateGraph(Work).add_node("deep", logs("deep")).add_edge(START, "deep").compile()
inner = (
    StateGraph(Work)
    .add_sequence([("innermost", innermost), ("ask", lambda state: {"log": [interrupt({"question": "Go on?"})]})])
    .add_edge(START, "innermost")
    .compile()
)
nested = (
    StateGraph(Work)
    .add_sequence([("first", lambda state: {"count": 1}), ("inner", inner), ("last", logs("last"))])
    .add_edge(START, "first")
    .compile()
)

fan = (
    StateGraph(Work)
    .add_node("plan", logs("plan"))
    .add_node("work", lambda given: {"log": [f"work {given['n']}"]})
    .add_node("total", lambda state: {"count": len(state["log"])})
    .add_edge(START, "plan")
    .add_conditional_edges("plan", lambda state: [Send("work", {"n": n}) for n in range(state["until"])], ["work"])
    .add_edge("work", "total")
    .compile()
)

joining = (
    StateGraph(Work)
    .add_node("quick", logs("quick"))
    .add_sequence([("slow", logs("slow")), ("slower", logs("slower"))])
    .add_node("both", logs("both"))
    .add_node("finally", logs("finally"), defer=True)
    .add_edge(START, "quick")
    .add_edge(START, "slow")
    .add_edge(["quick", "slower"], "both")
    .add_edge("quick", "finally")
    .compile()
)


def divide(state: Work):
    if not state["count"]:
        raise ValueError("nothing to divide by")
    return {"count": 6 // state["count"]}


failing = StateGraph(Work).add_sequence([("first", logs("first")), divide]).add_edge(START, "first").compile()


@task
def double(number):
    return number * 2


@entrypoint()
def functional(given):
    return {"doubled": double(given["n"]).result()}


def twice(state: Work):
    return {"log": [*innermost.invoke({"log": []})["log"], *innermost.invoke({"log": []})["log"]]}


calling = StateGraph(Work).add_node(twice).add_edge(START, "twice").compile()

remembering = StateGraph(Work).add_node("deep", logs("deep")).add_edge(START, "deep").compile(checkpointer=True)
keeping = StateGraph(Work).add_node("kept", remembering).add_edge(START, "kept").compile()

beside = (
    StateGraph(Work)
    .add_sequence([("quick", logs("quick")), ("after", logs("after"))])
    .add_node("ask", lambda state: {"count": interrupt("How many?")})
    .add_edge(START, "quick")
    .add_edge(START, "ask")
    .compile()
)

commanding = (
    StateGraph(Work)
    .add_node("plan", lambda state: Command(goto=Send("work", {"n": 7})))
    .add_node("work", lambda given: {"count": given["n"]})
    .add_edge(START, "plan")
    .compile()
)
