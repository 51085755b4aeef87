"""Custom middleware with its own state in create_agent. It caps the model calls of a thread."""

from typing import NotRequired

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

SOURCE = "https://docs.langchain.com/oss/python/langchain/middleware/custom"


class QuotaState(AgentState):
    used: NotRequired[int]


class Quota(AgentMiddleware):
    state_schema = QuotaState

    def __init__(self, limit: int):
        super().__init__()
        self.limit = limit

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: QuotaState, runtime):
        if state.get("used", 0) >= self.limit:
            return {"messages": [AIMessage("No hints are left.")], "jump_to": "end"}
        return None

    def after_model(self, state: QuotaState, runtime):
        return {"used": state.get("used", 0) + 1}


graph = create_agent(
    FakeListChatModel(responses=["Look at the corners."]),
    middleware=[Quota(limit=2)],
    checkpointer=InMemorySaver(),
)


def main():
    def ask(thread):
        config = {"configurable": {"thread_id": thread}}
        result = graph.invoke({"messages": [HumanMessage("A hint, please.")]}, config)
        return result["messages"][-1].content, result["used"]

    assert ask("first") == ("Look at the corners.", 1)
    assert ask("first") == ("Look at the corners.", 2)
    assert ask("first") == ("No hints are left.", 2)
    assert ask("second") == ("Look at the corners.", 1)


if __name__ == "__main__":
    main()
