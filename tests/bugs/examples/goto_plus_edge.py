"""A tool's Command(goto) does not cancel the static edge, so two agents answer at once."""

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command


def escalate(runtime: ToolRuntime):
    """Pass the case to the expert."""
    return Command(goto="expert", update={"messages": [ToolMessage("passed on", tool_call_id=runtime.tool_call_id)]})


def desk(state: MessagesState):
    if state["messages"][-1].type == "human":
        return {"messages": AIMessage("", tool_calls=[{"name": "escalate", "args": {}, "id": "c1"}])}
    return {"messages": AIMessage("Desk: restart it.")}


def expert(state: MessagesState):
    return {"messages": AIMessage("Expert: do not restart it.")}


b = StateGraph(MessagesState).add_node(desk).add_node(expert).add_node("tools", ToolNode([escalate]))
graph = b.add_edge(START, "desk").add_conditional_edges("desk", tools_condition).add_edge("tools", "desk").compile()
