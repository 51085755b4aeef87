"""Each turn's retrieved text stays in the thread and is sent again, until the model's context overflows.

Source: langchain-ai/langgraph 3717. Input: prompts "question 1" to "question 5", on one thread.
Right finding: the `retrieve` results that `tools` added to `messages` make up nearly all of the request that overflowed.
Cure: clear or trim old results.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.exceptions import ContextOverflowError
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
    tokens = sum(len(m.text) for m in messages) // 4
    if tokens > 128_000:
        raise ContextOverflowError(f"400 context_length_exceeded: the limit is 128000 tokens, and {tokens} were sent")
    usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
    if messages[-1].type == "tool":
        return AIMessage(f"Answer {len(messages)}.", usage_metadata=usage)
    return AIMessage(
        "",
        tool_calls=[{"name": "retrieve", "args": {"query": messages[-1].text}, "id": f"c{len(messages)}"}],
        usage_metadata=usage,
    )


def retrieve(query: str) -> str:
    """Fetch passages."""
    return f"passage on {query}. " * 5000


graph = create_agent(Model(), [retrieve])
fixed = create_agent(
    Model(), [retrieve], middleware=[ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=60_000, keep=1)])]
)


def drive(g, config):
    return [g.invoke({"messages": f"question {n}"}, config)["messages"][-1].text for n in range(1, 6)]
