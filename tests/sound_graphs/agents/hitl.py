"""Sound: HumanInTheLoopMiddleware with approve, edit and reject in one round."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kw):
        return self

    def _generate(self, messages, *a, **kw):
        return ChatResult(generations=[ChatGeneration(message=script(messages))])


def script(messages):
    if messages[-1].type == "human":
        return AIMessage("", tool_calls=[{"name": "pay", "args": {"amount": i}, "id": f"c{i}"} for i in (1, 2, 3)])
    return AIMessage("Done.")


def pay(amount: int) -> str:
    """Pay a bill."""
    return f"paid {amount}"


graph = create_agent(Model(), [pay], middleware=[HumanInTheLoopMiddleware(interrupt_on={"pay": True})])
