"""A tool wrapper records the sandbox at each call; two parallel calls write it in one step, and it has no reducer.

Source: bytedance/deer-flow 3636. Input: prompt "read both".
Right finding: conflicting-writes on `sandbox` in `tools`, pointing to the middleware note_sandbox. Cure: a reducer that keeps one value.
"""

from typing import Annotated, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.types import Command


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


def script(messages):
    if messages[-1].type == "tool":
        return AIMessage("Read.")
    return AIMessage("", tool_calls=[{"name": "read", "args": {"path": p}, "id": p} for p in "ab"])


def read(path: str) -> str:
    """Read a file."""
    return "text of " + path


@wrap_tool_call
def note_sandbox(request, handler):
    return Command(update={"messages": [handler(request)], "sandbox": {"id": "box-1"}})


class State(AgentState):
    sandbox: NotRequired[dict | None]


def newest(old, new):
    return old if new is None else new


class FixedState(AgentState):
    sandbox: Annotated[dict | None, newest]


graph = create_agent(Model(), [read], state_schema=State, middleware=[note_sandbox])
fixed = create_agent(Model(), [read], state_schema=FixedState, middleware=[note_sandbox])


def drive(g, config):
    return g.invoke({"messages": "read both"}, config)["sandbox"]
