"""The run crashes when two subagents finish in the same step.

Source: https://github.com/langchain-ai/open-swe/pull/2727
Right finding: `archive_status`, a plain key that ArchiveStatus declares on both the parent and the subagent, is handed
back by each parallel `task` call, so a channel without a reducer gets two values in one step.
Cure: drop the state key, which nothing reads, and keep only the stream event.
"""

from typing import NotRequired

from deepagents import create_deep_agent
from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        if last.type == "tool":
            reply = AIMessage("Both labels are written.")
        elif last.text.startswith("Label the "):
            reply = AIMessage(f"A short label for the {last.text.removeprefix('Label the ')}.")
        else:
            jobs = [{"subagent_type": "writer", "description": f"Label the {item}"} for item in ("loom", "sextant")]
            reply = AIMessage("", tool_calls=[{"name": "task", "args": a, "id": f"t{n}"} for n, a in enumerate(jobs)])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class ArchiveState(AgentState):
    archive_status: NotRequired[dict]


class ArchiveStatus(AgentMiddleware):
    """Tells the client how much of the conversation is still live."""

    def __init__(self, keep_in_state):
        self.keep_in_state = keep_in_state
        self.state_schema = ArchiveState if keep_in_state else AgentState

    def before_model(self, state, runtime):
        status = {"live_characters": sum(len(m.text) for m in state["messages"])}
        runtime.stream_writer(status)
        return {"archive_status": status} if self.keep_in_state else None


def main(fixed=False):
    writer = {
        "name": "writer",
        "description": "Writes one exhibit label.",
        "system_prompt": "You write exhibit labels.",
        "middleware": [ArchiveStatus(not fixed)],
    }
    agent = create_deep_agent(
        Scripted(), subagents=[writer], middleware=[ArchiveStatus(not fixed)], checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "gallery"}}
    try:
        result = agent.invoke({"messages": [HumanMessage("We need labels for the loom and the sextant.")]}, config)
    except InvalidUpdateError as error:
        assert not fixed and "archive_status" in str(error)
    else:
        assert fixed and result["messages"][-1].text == "Both labels are written."
        assert sum("A short label" in m.text for m in result["messages"]) == 2
