"""A warning about repeated tool calls ends the run with an error on an Anthropic model.

Source: https://github.com/bytedance/deer-flow/pull/1300
Right finding: RepeatWatch.before_model adds its warning as a SystemMessage in the middle of the history, and the
Anthropic model takes system messages only at the start.
Cure: add the warning as a HumanMessage.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool


class Scripted(BaseChatModel):
    model_name: str = "claude-sonnet-4-5"

    @property
    def _llm_type(self):
        return "scripted"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "anthropic", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        kinds = [m.type for m in messages]
        if any(kind == "system" and before != "system" for before, kind in zip(kinds, kinds[1:], strict=False)):
            raise ValueError("Received multiple non-consecutive system messages.")
        if "same lookup" in messages[-1].text:
            reply = AIMessage("The parcel has not been scanned yet.")
        else:
            call = {"name": "locate", "args": {"parcel": "P-204"}, "id": f"toolu_{len(messages)}"}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def locate(parcel: str) -> str:
    """Give the latest scan of a parcel."""
    return f"No scan for {parcel}."


class RepeatWatch(AgentMiddleware):
    def __init__(self, message_class):
        self.message_class = message_class

    def before_model(self, state, runtime):
        calls = [(c["name"], c["args"]) for m in state["messages"] if m.type == "ai" for c in m.tool_calls]
        if state["messages"][-1].type == "tool" and calls[-3:] == [calls[-1]] * 3:
            return {"messages": [self.message_class("You keep making the same lookup. Answer with what you have.")]}
        return None


def main(fixed=False):
    watch = RepeatWatch(HumanMessage if fixed else SystemMessage)
    agent = create_agent(Scripted(), [locate], system_prompt="You trace parcels.", middleware=[watch])
    try:
        outcome = agent.invoke({"messages": [HumanMessage("Where is P-204?")]})["messages"][-1].text
    except ValueError as error:
        outcome = str(error)
    if fixed:
        assert outcome == "The parcel has not been scanned yet."
    else:
        assert "non-consecutive system messages" in outcome
