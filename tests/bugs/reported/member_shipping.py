"""A tool does not see a custom state field and falls back to its default. The node calls the
ToolNode with the messages alone, and that input is all the tool gets as its state.
"""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime

SOURCE = "https://github.com/langchain-ai/langgraph/issues/8059"
NODES = {"run_tools"}
FIELDS = {"is_member"}


class State(MessagesState):
    is_member: bool


@tool
def shipping_fee(kilos: int, runtime: ToolRuntime) -> int:
    """Work out the shipping fee, which is waived for members."""
    return 0 if runtime.state.get("is_member", False) else kilos * 4


tools = ToolNode([shipping_fee])


def assistant(state: State):
    call = {"name": "shipping_fee", "args": {"kilos": 3}, "id": "call_1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def run_tools(state: State, config):
    return tools.invoke({"messages": state["messages"]}, config)


builder = StateGraph(State)
builder.add_node(assistant)
builder.add_node(run_tools)
builder.add_edge(START, "assistant")
builder.add_edge("assistant", "run_tools")
builder.add_edge("run_tools", END)
graph = builder.compile()


def main():
    result = graph.invoke({"messages": [("user", "Fee for 3 kilos?")], "is_member": True})
    assert result["is_member"] is True
    assert result["messages"][-1].content == "12", result


if __name__ == "__main__":
    main()
