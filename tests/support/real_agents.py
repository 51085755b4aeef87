"""Agents as people build them, on a scripted model that answers in markdown and reports its tokens."""

import time

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

import statereel
from statereel.model.json_text import dumps

TOPICS = ["checkpoint cost", "write latency", "disk growth", "migration", "backups", "pooling", "retention"]


def report(topic):
    rows = "\n".join(f"| option {i} | {3 * i + 2} ms | ${7 * i} |" for i in range(4))
    why = f"The measurements of **{topic}** agree with the vendor's own, within a tenth. " * 4
    return (
        f"## What I found on {topic}\n\n{why}\n\n| Option | Write | Cost |\n|---|---|---|\n{rows}\n\n"
        f"1. Start with `SqliteSaver`.\n2. Move when writers collide:\n   - one pool\n   - one schema\n\n"
        f"```python\nsaver = PostgresSaver(pool)\nsaver.setup()\n```\n\nSee [the notes](https://example.com/notes)."
    )


class Scripted(BaseChatModel):
    script: object
    """From the messages that it is sent to its text, or to a list of tool names with their arguments."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        said = self.script(messages)
        calls = [] if isinstance(said, str) else said
        mark = f"{time.perf_counter_ns():x}"
        sent, made = sum(len(str(item.content)) for item in messages) // 4, len(str(said)) // 4
        reply = AIMessage(
            "" if calls else said,
            tool_calls=[{"name": name, "args": args, "id": f"call_{mark}{i}"} for i, (name, args) in enumerate(calls)],
            usage_metadata={"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def search(query: str) -> str:
    """Search the web."""
    found = [
        {"title": f"{query}, part {i}", "url": f"https://example.com/{i}", "text": report(query)} for i in range(8)
    ]
    return dumps({"query": query, "results": found})


@tool
def send_email(to: str, subject: str, body: str, urgent: bool = False) -> str:
    """Send an email."""
    return f"Sent {subject!r} to {to}."


def _since_human(messages):
    """The last prompt, and how often the model has spoken since."""
    at = max(i for i, item in enumerate(messages) if item.type == "human")
    return str(messages[at].content), sum(item.type == "ai" for item in messages[at:])


def _researcher(messages):
    prompt, turn = _since_human(messages)
    return [("search", {"query": f"{prompt} {turn + 1}"})] if turn < 3 else report(prompt)


def _lead(messages):
    prompt, turn = _since_human(messages)
    jobs = [("searcher", "checkpoint cost"), ("searcher", "write latency"), ("critic", "the vendor's claims")]
    steps = [
        [("task", {"subagent_type": name, "description": job}) for name, job in jobs],
        [("write_file", {"file_path": "/report.md", "content": "\n\n".join(map(report, TOPICS))})],
        report(prompt),
    ]
    return steps[turn]


def deep():
    """Three subagents at once, then a report in a file."""
    from deepagents import create_deep_agent

    helpers = [
        {"name": name, "description": name, "system_prompt": "Research.", "tools": [search]}
        | {"model": Scripted(script=_researcher)}
        for name in ("searcher", "critic")
    ]
    return create_deep_agent(Scripted(script=_lead), subagents=helpers, name="research")


def _assistant(messages):
    prompt, turn = _since_human(messages)
    if turn == 0 and prompt.startswith("Mail"):
        return [("send_email", {"to": "team@example.com", "subject": "Checkpointers", "body": report("cost")})]
    if turn == 0 and prompt.startswith("Look"):
        return [("search", {"query": prompt})]
    return report(prompt.rstrip("?."))


def chat():
    """It summarizes a long history, and asks before it sends mail."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware

    summarizer = Scripted(script=lambda messages: "The user compares checkpointers, and mails the team.")
    middleware = [
        SummarizationMiddleware(summarizer, trigger=("messages", 36), keep=("messages", 4)),
        HumanInTheLoopMiddleware({"send_email": True}),
    ]
    return create_agent(Scripted(script=_assistant), [search, send_email], middleware=middleware, name="assistant")


def record_deep():
    return statereel.run(f"{__file__}:deep", {"messages": [("user", "Compare checkpointers")]})


def record_chat(turns=40):
    """Every tenth turn asks for mail. All are approved but one in the last turn, which still waits."""
    run = None
    for turn in range(1, turns + 1):
        topic = TOPICS[turn % len(TOPICS)]
        prompt = f"Look up {topic}." if turn % 3 == 1 else f"And what about {topic}?"
        given = {"messages": [("user", "Mail that to the team." if turn % 10 == 0 else prompt)]}
        run = run.invoke(given) if run else statereel.run(f"{__file__}:chat", given)
        if run.interrupts and turn < turns:
            run = run.invoke(resume={"decisions": [{"type": "approve"}]})
    return run
