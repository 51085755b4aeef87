"""The last turn's answer stays in the thread, so the next turn ends after its tool and returns the old answer."""

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


class State(MessagesState):
    answer: str


def clock() -> str:
    """Tell the time."""
    return "noon"


def agent(state: State):
    last = state["messages"][-1]
    if last.text == "time?":
        return {"messages": AIMessage("", tool_calls=[{"name": "clock", "args": {}, "id": "c1"}])}
    return {"messages": AIMessage("Re: " + last.text), "answer": "Re: " + last.text}


def after_tools(state: State):
    return END if state.get("answer") else "agent"


b = StateGraph(State).add_node(agent).add_node("tools", ToolNode([clock])).add_edge(START, "agent")
graph = b.add_conditional_edges("agent", tools_condition).add_conditional_edges("tools", after_tools).compile()
