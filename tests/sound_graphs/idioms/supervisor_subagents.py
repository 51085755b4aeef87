"""A supervisor agent that calls subagents as tools and sees only their final answers."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

SOURCE = "https://docs.langchain.com/oss/python/langchain/multi-agent/subagents"


class SupervisorModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "supervisor"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        start = max(i for i, m in enumerate(messages) if m.type == "human")
        request = messages[start].content
        reports = [m.content for m in messages[start:] if m.type == "tool"]
        calls = [
            {"name": f"ask_{topic}", "args": {"request": request}, "id": uuid4().hex}
            for topic in ("venue", "food")
            if topic in request and not reports
        ]
        text = "" if calls else " ".join(reports) or "What shall I arrange?"
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])


venue_agent = create_agent(FakeListChatModel(responses=["The loft is free."]), name="venue")
food_agent = create_agent(FakeListChatModel(responses=["Soup is on offer."]), name="food")


@tool
def ask_venue(request: str) -> str:
    """Ask the venue specialist."""
    return venue_agent.invoke({"messages": [HumanMessage(request)]})["messages"][-1].content


@tool
def ask_food(request: str) -> str:
    """Ask the food specialist."""
    return food_agent.invoke({"messages": [HumanMessage(request)]})["messages"][-1].content


graph = create_agent(
    SupervisorModel(),
    tools=[ask_venue, ask_food],
    system_prompt="Arrange events by asking the specialists.",
    checkpointer=InMemorySaver(),
)


def main():
    config = {"configurable": {"thread_id": "party"}}
    result = graph.invoke({"messages": [HumanMessage("Find a venue and food.")]}, config)
    assert result["messages"][-1].content == "The loft is free. Soup is on offer."
    result = graph.invoke({"messages": [HumanMessage("Check the food again.")]}, config)
    assert result["messages"][-1].content == "Soup is on offer."
    assert len(result["messages"]) == 9


if __name__ == "__main__":
    main()
