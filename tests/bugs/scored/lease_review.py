"""An agent with a long system prompt and large tool schemas overflows its context before summarization starts.

Source: https://github.com/langchain-ai/langchain/issues/34664
Right finding: SummarizationMiddleware counts only the message history, not the system prompt and tools (and the last
reported usage predates the new message), so its trigger is not met although the request exceeds the window.
Cure: give the middleware a token counter that adds the system prompt and the tool schemas.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

WINDOW = 8000
RULES = "Check every clause against the housing code and say which section applies. " * 110
TOOLS = [
    StructuredTool.from_function(lambda: "No entries.", name=f"{topic}_rules", description=f"Rules on {topic}. " * 90)
    for topic in ("deposit", "repairs", "notices", "parking")
]


class Reviewer(BaseChatModel):
    model_name: str = "gpt-4"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(t) for t in tools], **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        used = count_tokens_approximately(messages, tools=kwargs.get("tools"))
        if used > WINDOW:
            raise ValueError(
                f"Error code: 400 - This model's maximum context length is {WINDOW} tokens. "
                f"However, your messages resulted in {used} tokens. (context_length_exceeded)"
            )
        text = "These pages are in order." if kwargs.get("tools") else "Part 1 of the lease was found in order."
        usage = {"input_tokens": used, "output_tokens": 8, "total_tokens": used + 8}
        reply = AIMessage(text, usage_metadata=usage, response_metadata={"model_provider": "openai"})
        return ChatResult(generations=[ChatGeneration(message=reply)])


def count_whole_request(messages):
    return count_tokens_approximately([SystemMessage(RULES), *messages], tools=TOOLS)


def main(fixed=False):
    summarizer = SummarizationMiddleware(
        Reviewer(),
        trigger=("tokens", 7200),
        keep=("messages", 3),
        trim_tokens_to_summarize=None,
        token_counter=count_whole_request if fixed else count_tokens_approximately,
    )
    agent = create_agent(Reviewer(), TOOLS, system_prompt=RULES, middleware=[summarizer], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "flat-12"}}
    reviewed, refusal = 0, ""
    try:
        for part in (1, 2, 3):
            pages = f"Part {part}: " + "The tenant shall keep the premises in good order. " * 125
            agent.invoke({"messages": [HumanMessage(pages)]}, config)
            reviewed += 1
    except ValueError as error:
        refusal = str(error)
    if fixed:
        assert (reviewed, refusal) == (3, "")
    else:
        assert reviewed == 2 and "maximum context length" in refusal
