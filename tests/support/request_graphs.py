"""Agents that send their model something other than their state."""

from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_core.messages import SystemMessage, trim_messages
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph

import statereel
from statereel.cli import execute
from statereel.storage import Store
from tests.support.real_agents import Scripted, search

PROMPT = """You are the research desk of a small library.
Answer in plain words, and name your sources."""


class Caching(Scripted):
    """It is sent its tools, counts them, and reports half of each request as cached."""

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        result = super()._generate(messages)
        usage = result.generations[0].message.usage_metadata
        usage["input_tokens"] += len(str(options.get("tools", ""))) // 4
        usage["input_token_details"] = {"cache_read": usage["input_tokens"] // 2}
        return result


def searcher(searches):
    """A model that searches so many times, however little of its history it is sent."""
    turns = iter(range(searches))
    return Caching(script=lambda messages: next(([("search", {"query": f"topic {n}"})] for n in turns), "Done."))


def summarizing():
    from deepagents import create_deep_agent
    from deepagents.backends import StateBackend
    from deepagents.middleware.summarization import SummarizationMiddleware

    summarizer = Scripted(script=lambda messages: "The desk has searched several topics.")
    summaries = SummarizationMiddleware(
        summarizer,
        backend=StateBackend(),
        trigger=("messages", 14),
        keep=("messages", 4),
        trim_tokens_to_summarize=None,
    )
    return create_deep_agent(searcher(10), [search], system_prompt=PROMPT, middleware=[summaries])


def clearing():
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=4_000, keep=1)])
    return create_agent(searcher(4), [search], system_prompt=PROMPT, middleware=[editing])


def large():
    """A 25 kB system prompt and 40 tools."""
    tools = [
        StructuredTool.from_function(search.func, name=f"search_shelf_{n}", description=f"Searches shelf {n}. " * 20)
        for n in range(40)
    ]
    return create_agent(searcher(0), tools, system_prompt=PROMPT + "\nMind the rules of the house." * 860)


def talking(prepare, turns):
    """A node that sends `prepare(messages)` and then asks again, until it has answered `turns` times."""
    model = Caching(script=lambda messages: "An answer of some length.")

    def talk(state):
        question = f"Question number {len(state['messages']) // 2 + 1}, which is a fairly long one?"
        return {"messages": [model.invoke(prepare(state["messages"])), ("user", question)]}

    builder = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk")
    builder.add_conditional_edges("talk", lambda state: "talk" if len(state["messages"]) <= 2 * turns else "__end__")
    return builder.compile()


def last_five(messages):
    return [SystemMessage(PROMPT), *trim_messages(messages, max_tokens=5, token_counter=len)]


def record(name, messages=("Look into checkpointers.",)):
    return statereel.run(f"{__file__}:{name}", {"messages": list(messages)})


def record_talk(prepare, turns=6):
    return statereel.run(talking(prepare, turns), {"messages": ["Question number 0, which is a fairly long one?"]})


def history(count, length=60):
    return [("ai" if n % 2 else "user", f"Message {n}. ".ljust(length, "x")) for n in range(count)]


def opened(file):
    """Opens a message file as `statereel open` does."""
    assert execute(["open", str(file)]) == 0
    with Store() as store:
        return statereel.load(store.summaries(limit=1)[0].id)
