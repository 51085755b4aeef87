"""Programs with a bug, into which a finding's printed fix is pasted in place of the lines marked `# buggy`."""

import ast
import importlib.util
import sys
import textwrap
from dataclasses import dataclass
from itertools import count
from typing import Any

import statereel

MARK = "  # buggy"
IMPORTS = """
import json
import operator
from dataclasses import field
from typing import Annotated, Any, TypedDict
from uuid import uuid4
from langchain.agents.middleware import ToolCallLimitMiddleware, wrap_model_call
from langchain_core.messages import (
    AIMessage, AnyMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage, convert_to_messages, trim_messages,
)
from langchain_core.runnables import RunnableLambda
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.types import Command, Overwrite, Send
from pydantic import ValidationError
"""
"""A fix may use these only if it says that it needs them."""
HELPERS = """
from dataclasses import dataclass
from typing import Optional
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, interrupt
from pydantic import BaseModel, Field
from tests.support.graphs import answers, asks, chain, side_by_side
from tests.support.pasting import Model, kept, texts
config = {"configurable": {"thread_id": uuid4().hex}}
"""
_numbers = count()


@dataclass
class Case:
    code: str
    source: str
    """It leaves what it got in `result`."""
    right: Any
    """`result` once the fix is in."""
    at: int | None = None


@dataclass
class Outcome:
    findings: list
    result: Any
    lines: list[str]
    file: str


def run_program(source, folder):
    name = f"program_{next(_numbers)}"
    path, text = folder / f"{name}.py", IMPORTS + HELPERS + textwrap.dedent(source)
    path.write_text(text, encoding="utf-8")
    module = sys.modules[name] = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
    with statereel.record() as recording:
        try:
            module.__spec__.loader.exec_module(module)
        except Exception as error:
            module.result = error
    found = [finding for run in recording.runs for finding in run.findings]
    return Outcome(found, module.result, text.splitlines(), path.name)


def pasted(source, fix):
    lines = textwrap.dedent(source).splitlines()
    first = next(i for i, line in enumerate(lines) if line.endswith(MARK))
    indent = lines[first][: len(lines[first]) - len(lines[first].lstrip())]
    lines[first] = textwrap.indent(fix, indent)
    return "\n".join(line for line in lines if not line.endswith(MARK))


def unmet_imports(fix):
    """Names that the fix uses and does not say where to get."""
    offered, needs = {}, {}
    exec(IMPORTS, offered)
    exec("\n".join(line.removeprefix("# Needs: ") for line in fix.splitlines() if line.startswith("# Needs: ")), needs)
    # A handler and a parameter are not code by themselves.
    tree = ast.parse(("try:\n    pass\n" if "\nexcept GraphInterrupt" in fix else "") + fix.removesuffix(","))
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & (offered.keys() - needs.keys())


def kept(builder):
    from langgraph.checkpoint.memory import InMemorySaver

    return builder.compile(checkpointer=InMemorySaver())


def texts(values):
    return [item["content"] if isinstance(item, dict) else item.content for item in values["messages"]]


def Model(script):
    """A chat model that answers with `script(messages)`. Told to, it makes only the first of the calls."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **options):
            # As the real ones do, so that binding again forgets these options.
            return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

        def _generate(self, messages, *arguments, parallel_tool_calls=True, **options):
            reply = script(messages)
            reply.tool_calls = reply.tool_calls if parallel_tool_calls else reply.tool_calls[:1]
            return ChatResult(generations=[ChatGeneration(message=reply)])

    return Scripted()
