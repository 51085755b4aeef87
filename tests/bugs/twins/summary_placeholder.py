"""The summary window holds no human message, so the history is swapped for a placeholder and the summarizer is never asked.

Source: langchain-ai/langchain 39261. Input: prompt "Read the four chapters".
Right finding: SummarizationMiddleware.before_model removed the task and its results from `messages`, with no model call, and left
"Previous conversation was too long to summarize". Cure: trim_tokens_to_summarize=None.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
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
    last = messages[-1]
    if last.type == "human" and last.text != "Read the four chapters":
        return AIMessage("The task is to read four chapters; three are read.")
    n = int(last.tool_call_id[1:]) + 1 if last.type == "tool" else 1
    return (
        AIMessage("Done.") if n > 4 else AIMessage("", tool_calls=[{"name": "read", "args": {"n": n}, "id": f"c{n}"}])
    )


def read(n: int) -> str:
    """Read a chapter."""
    return f"chapter {n} " * 700


def build(**more):
    return create_agent(
        Model(),
        [read],
        middleware=[SummarizationMiddleware(Model(), trigger=("messages", 9), keep=("messages", 2), **more)],
    )


graph = build()
fixed = build(trim_tokens_to_summarize=None)


def drive(g, config):
    return [m.text[:110] for m in g.invoke({"messages": "Read the four chapters"}, config)["messages"]][:1]
