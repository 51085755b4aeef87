"""A summarizing step cuts the history between the results of two parallel tool calls, and the provider refuses it.

Source: https://github.com/langchain-ai/langmem/issues/126
Right finding: `condense` cuts at the message that crosses the token budget, the first of two tool results, so its
summary request holds an assistant message with two tool calls and the answer to only one.
Cure: move the cut past all the results that belong to the same assistant message.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import before_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES


class Hydrologist(BaseChatModel):
    model_name: str = "gpt-5-mini"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        answered = {m.tool_call_id for m in messages if m.type == "tool"}
        if unanswered := [c["id"] for m in messages if m.type == "ai" for c in m.tool_calls if c["id"] not in answered]:
            raise ValueError(
                "Error code: 400 - An assistant message with 'tool_calls' must be followed by tool messages responding "
                f"to each 'tool_call_id'. The following tool_call_ids did not have response messages: {unanswered[0]}"
            )
        reply = AIMessage("No flooding is expected." if kwargs.get("tools") else "Both gauges were read: steady.")
        if messages[-1].content == "Read both gauges.":
            calls = [{"name": "read_gauge", "args": {"site": s}, "id": f"call_{s}"} for s in ("weir", "ford")]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def read_gauge(site: str) -> str:
    """Give the recent water levels at a site."""
    return ", ".join(f"hour {hour}: 1.{hour % 7} m" for hour in range(120 if site == "weir" else 6))


def main(fixed=False):
    model = Hydrologist()

    @before_agent
    def condense(state, runtime):
        history = state["messages"]
        cut = next((n for n in range(1, len(history)) if count_tokens_approximately(history[:n]) > 300), None)
        if cut is None:
            return None
        while fixed and history[cut].type == "tool":
            cut += 1
        summary = model.invoke([*history[:cut], HumanMessage("Sum up the exchange so far.")])
        recap = HumanMessage(f"Earlier: {summary.content}")
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), recap, *history[cut:]]}

    agent = create_agent(model, [read_gauge], middleware=[condense], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "valley"}}
    agent.invoke({"messages": [HumanMessage("Read both gauges.")]}, config)
    try:
        result = agent.invoke({"messages": [HumanMessage("Is the footpath safe tonight?")]}, config)
    except ValueError as error:
        assert not fixed and "call_ford" in str(error)
    else:
        assert fixed and [m.type for m in result["messages"]] == ["human", "ai", "human", "ai"]
