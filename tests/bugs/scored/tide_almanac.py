"""After a run is cancelled during a tool call, the provider refuses every later message on the thread.

Source: https://github.com/langchain-ai/open-swe/pull/1604
Right finding: the cancelled run leaves the compute_tides call in `messages` with no ToolMessage, and the model node
sends it on, followed by the next human message.
Cure: a middleware puts an error result straight after each unanswered call before the model is asked.
"""

import asyncio

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver


class Scripted(BaseChatModel):
    model_name: str = "claude-opus-4-5"

    @property
    def _llm_type(self):
        return "scripted"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "anthropic", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        for index, message in enumerate(messages):
            for call in getattr(message, "tool_calls", []):
                if call["id"] not in [getattr(m, "tool_call_id", None) for m in messages[index + 1 : index + 2]]:
                    raise ValueError("400: `tool_use` ids were found without `tool_result` blocks immediately after")
        call = {"name": "compute_tides", "args": {"year": 2027}, "id": "toolu_1"}
        reply = AIMessage("", tool_calls=[call]) if len(messages) == 1 else AIMessage("The tables were not finished.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


class CloseCalls(AgentMiddleware):
    async def awrap_model_call(self, request, handler):
        closed = {m.tool_call_id for m in request.messages if m.type == "tool"}
        messages = []
        for message in request.messages:
            ids = [c["id"] for c in getattr(message, "tool_calls", []) if c["id"] not in closed]
            messages += [message, *(ToolMessage("Stopped early.", tool_call_id=i, status="error") for i in ids)]
        return await handler(request.override(messages=messages))


async def converse(fixed):
    started = asyncio.Event()

    @tool
    async def compute_tides(year: int) -> str:
        """Work out the tide tables for a year."""
        started.set()
        return await asyncio.sleep(30, f"Tables for {year} are ready.")

    middleware = [CloseCalls()] if fixed else []
    agent = create_agent(Scripted(), [compute_tides], middleware=middleware, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "tides"}}
    run = asyncio.create_task(agent.ainvoke({"messages": [("user", "Make the tables.")]}, config, durability="sync"))
    await asyncio.wait_for(started.wait(), 30)
    run.cancel()
    await asyncio.gather(run, return_exceptions=True)
    for text in ["Are they done?", "Any news?"]:
        try:
            result = await agent.ainvoke({"messages": [("user", text)]}, config)
        except ValueError as error:
            assert not fixed and "without `tool_result`" in str(error)
        else:
            assert fixed and result["messages"][-1].text == "The tables were not finished."


def main(fixed=False):
    asyncio.run(converse(fixed))
