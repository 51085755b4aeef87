"""A filtered reply is empty and stays in the thread, so a strict provider refuses every later turn.

Source: bytedance/deer-flow 4393. Input: prompts "blocked topic", then "hello", on one thread.
Right finding: `model` added an AI message with no content and no calls (finish_reason content_filter) to `messages`, and it was
sent again. Cure: give it a text or remove it.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import after_model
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
    for at, m in enumerate(messages):
        if m.type == "ai" and not m.content and not m.tool_calls:
            raise ValueError(f"400: assistant message {at} must not be empty")
    if messages[-1].text == "blocked topic":
        return AIMessage("", response_metadata={"finish_reason": "content_filter"})
    return AIMessage("Hi.")


@after_model
def fill_empty(state, runtime):
    last = state["messages"][-1]
    if not last.content and not last.tool_calls:
        return {"messages": [last.model_copy(update={"content": "I cannot answer that."})]}


graph = create_agent(Model(), [])
fixed = create_agent(Model(), [], middleware=[fill_empty])


def drive(g, config):
    g.invoke({"messages": "blocked topic"}, config)
    return [m.text for m in g.invoke({"messages": "hello"}, config)["messages"]]
