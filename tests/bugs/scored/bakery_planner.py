"""The planning journal repeats all of its earlier lines at every step.

Source: https://github.com/PxA-Labs/AutoMaintainer/pull/49
Right finding: the nodes forecast, recipes and rota append to `journal` in place and return the whole state, so its
operator.add reducer adds the entire list to itself each time.
Cure: return only the new journal line and the field that changed.
"""

import operator
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, StateGraph


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = AIMessage(f"Drafted the {messages[-1].text}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


STAGES = ["forecast", "recipes", "rota"]


class Plan(TypedDict):
    day: str
    draft: str
    journal: Annotated[list[str], operator.add]


def main(fixed=False):
    model = Scripted()

    def stage(name):
        def run(state: Plan):
            draft = model.invoke([HumanMessage(f"{name} for {state['day']}")]).text
            if fixed:
                return {"draft": draft, "journal": [f"{name} finished"]}
            state["draft"] = draft
            state["journal"].append(f"{name} finished")
            return state

        return run

    builder = StateGraph(Plan)
    builder.add_sequence([(name, stage(name)) for name in STAGES])
    builder.add_edge(START, STAGES[0])
    builder.add_edge(STAGES[-1], END)
    result = builder.compile().invoke({"day": "Saturday", "draft": "", "journal": []})
    assert result["draft"] == "Drafted the rota for Saturday"
    if fixed:
        assert result["journal"] == [f"{name} finished" for name in STAGES]
    else:
        assert result["journal"].count("forecast finished") == 8
        assert len(result["journal"]) == 14
