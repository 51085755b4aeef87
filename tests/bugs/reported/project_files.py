"""A tool sees an empty state although the graph's state is filled in. Its state parameter is not
marked as injected, so it is an ordinary argument whose value comes from the model.
"""

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from typing_extensions import TypedDict

SOURCE = "https://github.com/langchain-ai/langgraph/issues/3564"
NODES = {"tools"}
FIELDS = {"project"}


class Workspace(TypedDict, total=False):
    project: str


class State(MessagesState, Workspace):
    pass


@tool
def locate_file(name: str, state: Workspace) -> str:
    """Say which project a file belongs to."""
    return f"{name} is in {state.get('project', 'no project')}"


def agent(state: State):
    last = state["messages"][-1]
    if isinstance(last, ToolMessage):
        return {"messages": [AIMessage(last.content)]}
    call = {"name": "locate_file", "args": {"name": "plan.txt", "state": {}}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


builder = StateGraph(State)
builder.add_node("agent", agent)
builder.add_node("tools", ToolNode([locate_file]))
builder.add_edge(START, "agent")
builder.add_conditional_edges("agent", tools_condition, ["tools", END])
builder.add_edge("tools", "agent")
graph = builder.compile()


def main():
    assert "state" in locate_file.tool_call_schema.model_json_schema()["properties"]
    result = graph.invoke({"messages": [("user", "Find the plan")], "project": "garden"})
    assert result["project"] == "garden"
    assert result["messages"][-1].content == "plan.txt is in no project"


if __name__ == "__main__":
    main()
