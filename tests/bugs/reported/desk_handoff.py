"""The second agent rejects the history because one tool call has no result. A handoff to the
parent graph ran beside an ordinary tool, and only the handoff's update left the subgraph.
"""

from typing import Annotated

from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, create_react_agent
from langgraph.types import Command

SOURCE = "https://github.com/langchain-ai/langgraph-swarm-py/issues/69"
NODES = {"front_desk", "tools"}
FIELDS = {"messages"}


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


@tool
def opening_hours() -> str:
    """Give the opening hours."""
    return "Nine to five."


@tool
def to_billing(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Pass the customer to billing."""
    note = ToolMessage("Passed to billing.", tool_call_id=call_id)
    update = {"messages": state["messages"] + [note]}
    return Command(graph=Command.PARENT, goto="billing", update=update)


calls = [
    {"name": "opening_hours", "args": {}, "id": "call_1"},
    {"name": "to_billing", "args": {}, "id": "call_2"},
]
desk_model = ScriptedModel(responses=[AIMessage("", tool_calls=calls)])
billing_model = ScriptedModel(responses=[AIMessage("Billing here.")])

builder = StateGraph(MessagesState)
builder.add_node(
    "front_desk",
    create_react_agent(desk_model, [opening_hours, to_billing]),
    destinations=("billing",),
)
builder.add_node("billing", create_react_agent(billing_model, []))
builder.add_edge(START, "front_desk")
graph = builder.compile()


def main():
    try:
        graph.invoke({"messages": [("user", "When are you open? I also need billing.")]})
    except ValueError as error:
        assert "corresponding ToolMessage" in str(error), error
        assert "opening_hours" in str(error), error
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
