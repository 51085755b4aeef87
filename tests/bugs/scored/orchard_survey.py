"""Once the kept tail alone is over the token trigger, each step pays to summarise nothing but the last summary.

Source: https://github.com/bytedance/deer-flow/pull/2638
Right finding: the summarisation middleware (Condense.before_model) fires again when the only message before the cut
is its own summary, so it rewrites that summary, loses detail and cannot bring the history under the trigger.
Cure: skip the pass when all that would be condensed is an earlier summary.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        if not kwargs.get("tools"):
            first_hand = any("north hedge" in m.text for m in messages)
            reply = AIMessage("Goal: survey the orchard for scab." if first_hand else "Survey the orchard.")
        elif last.type == "human":
            calls = [{"name": "read_row", "args": {"row": n}, "id": f"row{n}"} for n in range(1, 6)]
            reply = AIMessage("", tool_calls=calls)
        elif (row := int(last.tool_call_id[3:]) + 1) <= 7:
            reply = AIMessage("", tool_calls=[{"name": "read_row", "args": {"row": row}, "id": f"row{row}"}])
        else:
            reply = AIMessage("All seven rows are surveyed.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def read_row(row: int) -> str:
    """Read the field notes on one row of trees."""
    return f"Row {row}: " + "leaves clean, fruit setting well. " * (15 if row <= 5 else 1)


def main(fixed=False):
    class Condense(SummarizationMiddleware):
        def _determine_cutoff_index(self, messages):
            cut = super()._determine_cutoff_index(messages)
            if fixed and all(m.additional_kwargs.get("lc_source") == "summarization" for m in messages[:cut]):
                return 0
            return cut

    condense = Condense(Scripted(), trigger=("tokens", 600), keep=("messages", 6))
    agent = create_agent(Scripted(), [read_row], middleware=[condense], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "orchard"}}
    request = "Survey the orchard for scab. " + "Mind the young trees by the north hedge. " * 8
    passes = 0
    for update in agent.stream({"messages": [HumanMessage(request)]}, config, stream_mode="updates"):
        passes += bool(update.get("Condense.before_model"))
    history = agent.get_state(config).values["messages"]
    assert history[-1].text == "All seven rows are surveyed."
    if fixed:
        assert passes == 1 and "scab" in history[0].text
    else:
        assert passes == 3 and "scab" not in history[0].text
