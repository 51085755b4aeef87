"""Summarizing right after a large tool result swallows the visitor's question and leaves Gemini only system messages.

Source: https://github.com/langchain-ai/langmem/issues/111
Right finding: `shorten` folds the whole history, the turn in progress included, into a SystemMessage, so the next
model request has no user message or other contents and is refused.
Cure: summarize only what precedes the latest user message, and keep the turn in progress as it is.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES


class Guide(BaseChatModel):
    model_name: str = "gemini-2.5-flash"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "google_genai", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if all(m.type == "system" for m in messages):
            raise ValueError("400 INVALID_ARGUMENT. * GenerateContentRequest.contents: contents is not specified")
        last = messages[-1]
        if not kwargs.get("tools"):
            reply = AIMessage("The visitor was welcomed to the museum.")
        elif last.type == "tool":
            reply = AIMessage("The astrolabe is in room 4.")
        elif "astrolabe" in last.content:
            reply = AIMessage("", tool_calls=[{"name": "search_catalogue", "args": {"query": "astrolabe"}, "id": "s1"}])
        else:
            reply = AIMessage("Welcome to the museum.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def search_catalogue(query: str) -> str:
    """Find catalogue passages about an exhibit."""
    return "\n".join(f"Passage {n}: the brass {query} in room 4 has an engraved plate no. {n}." for n in range(30))


def main(fixed=False):
    model = Guide()

    @before_model
    def shorten(state, runtime):
        history = state["messages"]
        cut = max(n for n, m in enumerate(history) if m.type == "human") if fixed else len(history)
        if count_tokens_approximately(history) < 400 or cut < 2:
            return None
        summary = model.invoke([*history[:cut], HumanMessage("Sum up the visit so far.")])
        recap = SystemMessage(f"The visit so far: {summary.content}")
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), recap, *history[cut:]]}

    agent = create_agent(
        model, [search_catalogue], system_prompt="Guide visitors.", middleware=[shorten], checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "ticket-31"}}
    agent.invoke({"messages": [HumanMessage("Good morning.")]}, config)
    try:
        result = agent.invoke({"messages": [HumanMessage("Where is the astrolabe?")]}, config)
    except ValueError as error:
        assert not fixed and "contents is not specified" in str(error)
    else:
        assert fixed and result["messages"][-1].content == "The astrolabe is in room 4."
