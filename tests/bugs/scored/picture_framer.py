"""The customer's answer to a paused question is replaced by a cancellation, and the agent asks again.

Source: https://github.com/KodyKendall/LlamaBot/pull/84
Right finding: the caller's mend_thread takes the ask_customer call, paused in interrupt(), for an abandoned one; its
update_state discards the pending interrupt, so the value of Command(resume=...) never reaches the tool.
Cure: leave a thread alone while it has a pending interrupt.
"""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if messages[-1].text.startswith("Customer chose"):
            reply = AIMessage(f"Noted. {messages[-1].text}")
        else:
            call = {"name": "ask_customer", "args": {"question": "Oak or ash?"}, "id": f"ask{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def ask_customer(question: str) -> str:
    """Put a question to the customer and wait for the answer."""
    return f"Customer chose {interrupt(question)}."


def mend_thread(agent, config, fixed):
    """Close the tool calls that an earlier run left without a result."""
    snapshot = agent.get_state(config)
    if fixed and snapshot.interrupts:
        return
    history = snapshot.values.get("messages", [])
    closed = {m.tool_call_id for m in history if m.type == "tool"}
    open_ids = [c["id"] for m in history if m.type == "ai" for c in m.tool_calls if c["id"] not in closed]
    if open_ids:
        fillers = [ToolMessage("Called off.", tool_call_id=i) for i in open_ids]
        agent.update_state(config, {"messages": fillers}, as_node="tools")


def main(fixed=False):
    agent = create_agent(Scripted(), [ask_customer], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "frame"}}
    paused = agent.invoke({"messages": [HumanMessage("Please frame my print.")]}, config)
    assert paused["__interrupt__"][0].value == "Oak or ash?"
    mend_thread(agent, config, fixed)
    result = agent.invoke(Command(resume="oak"), config)
    results = [m.text for m in result["messages"] if m.type == "tool"]
    if fixed:
        assert results == ["Customer chose oak."] and "__interrupt__" not in result
    else:
        assert results == ["Called off."]
        assert result["__interrupt__"][0].value == "Oak or ash?"
