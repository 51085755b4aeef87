"""The model's tool arguments are not JSON; the agent stops silently and leaves a call with no result."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


def script(messages):
    if len(messages) > 1:
        return AIMessage("Saved.")
    return AIMessage(
        "", invalid_tool_calls=[{"name": "save", "args": '{"text": "mil', "id": "c1", "error": "bad JSON"}]
    )


def save(text: str) -> str:
    """Save a note."""
    return "ok"


graph = create_agent(Model(), [save])
