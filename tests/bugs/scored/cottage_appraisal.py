"""The second appraiser writes about the word it was handed instead of about the cottage.

Source: https://github.com/TauricResearch/TradingAgents/issues/888
Right finding: the node wipe removes every message, the request included, and leaves a bare 'Continue' as the only
human message, which the model in the node market takes for its task.
Cure: make the placeholder restate the task, with the property and the date from the state.
"""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, MessagesState, StateGraph


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        task = next(m.text for m in reversed(messages) if m.type == "human")
        if "lot " in task:
            reply = AIMessage(f"Appraisal of lot {task.split('lot ')[1].split()[0]}: no concerns.")
        else:
            reply = AIMessage(f"'{task}' means to carry on doing something.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Appraisal(MessagesState):
    lot: str
    date: str
    structure_report: str
    market_report: str


def main(fixed=False):
    model = Scripted()

    def appraiser(field):
        def run(state: Appraisal):
            role = SystemMessage(f"You are the {field} appraiser. For reference: lot {state['lot']}, {state['date']}.")
            reply = model.invoke([role, *state["messages"]])
            return {"messages": [reply], f"{field}_report": reply.text}

        return run

    def wipe(state: Appraisal):
        text = f"Write your part of the appraisal of lot {state['lot']} as of {state['date']}." if fixed else "Continue"
        return {"messages": [*(RemoveMessage(id=m.id) for m in state["messages"]), HumanMessage(text)]}

    builder = StateGraph(Appraisal)
    builder.add_sequence([("structure", appraiser("structure")), ("wipe", wipe), ("market", appraiser("market"))])
    builder.add_edge(START, "structure")
    builder.add_edge("market", END)
    request = HumanMessage("Appraise the cottage on lot 58 for sale.")
    result = builder.compile().invoke({"messages": [request], "lot": "58", "date": "2026-06-01"})
    assert result["structure_report"] == "Appraisal of lot 58: no concerns."
    if fixed:
        assert result["market_report"] == "Appraisal of lot 58: no concerns."
    else:
        assert result["market_report"] == "'Continue' means to carry on doing something."
