"""Sound: SummarizationMiddleware, context editing, PII redaction and call limits on a tool-using agent."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
)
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
    if messages[-1].text.startswith("read"):
        return AIMessage(
            "", tool_calls=[{"name": "look", "args": {"page": i}, "id": uuid4().hex[:4]} for i in range(2)]
        )
    return AIMessage("Done.")


def look(page: int) -> str:
    """Read a page."""
    return f"text {page} by a@example.com"


graph = create_agent(
    Model(),
    [look],
    middleware=[
        PIIMiddleware("email", apply_to_tool_results=True),
        ModelCallLimitMiddleware(run_limit=9),
        ToolCallLimitMiddleware(run_limit=9),
        ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=5, keep=1)]),
        SummarizationMiddleware(Model(), trigger=("messages", 6), keep=("messages", 3)),
    ],
)
