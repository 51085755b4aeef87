"""Sound: a supervisor calls a subagent as a tool, twice in parallel, beside a to-do list and structured output."""

from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import BaseModel


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


class Report(BaseModel):
    text: str


def script(messages):
    n, last = len(messages), messages[-1]
    if last.text.startswith("sub"):
        return AIMessage("found " + last.text)
    calls = [
        ("write_todos", {"todos": [{"content": f"job {n}", "status": "in_progress"}]}),
        ("research", {"q": "a"}),
        ("research", {"q": "b"}),
    ]
    calls = calls if last.type == "human" else [("Report", {"text": "done"})]
    return AIMessage("", tool_calls=[{"name": t, "args": a, "id": f"c{n}{i}"} for i, (t, a) in enumerate(calls)])


helper = create_agent(Model(), [])


def research(q: str, runtime: ToolRuntime) -> str:
    """Ask the researcher."""
    return helper.invoke({"messages": [("user", f"sub {q} {len(runtime.state['messages'])}")]})["messages"][-1].text


graph = create_agent(Model(), [research], middleware=[TodoListMiddleware()], response_format=ToolStrategy(Report))
