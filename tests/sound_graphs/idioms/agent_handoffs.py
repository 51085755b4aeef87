"""Handoffs between agents with Command.PARENT. The active agent carries over between turns."""

from typing import NotRequired
from uuid import uuid4

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

SOURCE = "https://docs.langchain.com/oss/python/langchain/multi-agent/handoffs"


class DeskModel(BaseChatModel):
    desk: str
    other: str

    @property
    def _llm_type(self):
        return "desk"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        reply = AIMessage(f"{self.desk} can help.")
        if last.type == "human" and self.other in last.content:
            call = {"name": f"to_{self.other}", "args": {}, "id": uuid4().hex}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class State(AgentState):
    active: NotRequired[str]


def handoff(target: str):
    @tool(f"to_{target}", description=f"Pass the conversation to {target}.")
    def transfer(runtime: ToolRuntime) -> Command:
        request = runtime.state["messages"][-1]
        receipt = ToolMessage(f"Passed to {target}.", tool_call_id=runtime.tool_call_id)
        update = {"active": target, "messages": [request, receipt]}
        return Command(goto=target, update=update, graph=Command.PARENT)

    return transfer


def route(state: State):
    return state.get("active", "rentals")


rentals = create_agent(DeskModel(desk="rentals", other="repairs"), [handoff("repairs")])
repairs = create_agent(DeskModel(desk="repairs", other="rentals"), [handoff("rentals")])

builder = StateGraph(State)
builder.add_node("rentals", rentals, destinations=("repairs",))
builder.add_node("repairs", repairs, destinations=("rentals",))
builder.add_conditional_edges(START, route, ["rentals", "repairs"])
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "cyclist"}}
    turns = [
        ("Hello.", "rentals"),
        ("I need repairs.", "repairs"),
        ("The chain slips.", "repairs"),
        ("Any rentals meanwhile?", "rentals"),
    ]
    for text, desk in turns:
        result = graph.invoke({"messages": [HumanMessage(text)]}, config)
        assert result["messages"][-1].content == f"{desk} can help."
    assert len(result["messages"]) == 12 and result["active"] == "rentals"


if __name__ == "__main__":
    main()
