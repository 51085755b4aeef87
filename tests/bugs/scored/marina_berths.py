"""A tool that reads a custom state field works for the main agent but fails when a subagent calls it.

Source: https://github.com/langchain-ai/deepagents/issues/139
Right finding: the subagent run by the `task` tool is built without the parent's state schema, so the `marina` field
handed to it is dropped from its input and `free_berths` raises KeyError.
Cure: build the subagent with the same state schema as the parent.
"""

from langchain.agents import AgentState, create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

BERTHS = {"north quay": "B4, B9", "south quay": "F2"}


class MarinaState(AgentState):
    marina: str


class Deckhand(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        offered = [t["function"]["name"] for t in kwargs["tools"]]
        if last.type == "tool":
            reply = AIMessage(last.content)
        elif "task" in offered and "helper" in last.content:
            call = {"name": "task", "args": {"description": "List the free berths."}, "id": "t1"}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage("", tool_calls=[{"name": "free_berths", "args": {}, "id": "b1"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def free_berths(runtime: ToolRuntime) -> str:
    """List the free berths of the skipper's marina."""
    return f"Free berths: {BERTHS[runtime.state['marina']]}"


def main(fixed=False):
    helper = create_agent(Deckhand(), [free_berths], state_schema=MarinaState if fixed else None, name="helper")

    @tool
    def task(description: str, runtime: ToolRuntime) -> str:
        """Hand a job to the helper."""
        result = helper.invoke({"marina": runtime.state["marina"], "messages": [HumanMessage(description)]})
        return result["messages"][-1].content

    office = create_agent(Deckhand(), [free_berths, task], state_schema=MarinaState, name="office")

    def ask(text):
        return office.invoke({"marina": "north quay", "messages": [HumanMessage(text)]})["messages"][-1].content

    assert ask("Which berths are free?") == "Free berths: B4, B9"
    answer = missing = None
    try:
        answer = ask("Have the helper check which berths are free.")
    except KeyError as error:
        missing = error.args[0]
    assert (answer, missing) == (("Free berths: B4, B9", None) if fixed else (None, "marina"))
