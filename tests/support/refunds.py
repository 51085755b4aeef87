"""A project with a real model client and a tool that counts its calls, and a way to run its saved tests."""

import itertools
import os
import runpy
import subprocess
import sys

from tests.support.model_server import call

AGENT = '''
import operator
import os
from pathlib import Path
from typing import Annotated

from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


class State(MessagesState):
    log: Annotated[list[str], operator.add]


@tool
def refund(order: int) -> str:
    """Refunds an order."""
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{order}\\n")
    return f"Order {order} is refunded."


model = ChatOpenAI(model="tiny", base_url="URL", max_retries=0).bind_tools([refund])


def greet(state):
    return {"log": ["greeted"]}


def agent(state):
    return {"messages": [model.invoke([SystemMessage("You handle refunds."), *state["messages"]])], "log": ["asked"]}


builder = StateGraph(State).add_node(greet).add_node(agent).add_node("tools", ToolNode([refund]))
builder.add_edge(START, "greet").add_edge("greet", "agent").add_edge("tools", "agent")
graph = builder.add_conditional_edges("agent", tools_condition).compile()
'''

NO_NETWORK = """
import socket


def refuse(*arguments, **options):
    raise OSError("The network is blocked.")


socket.socket.connect = socket.socket.connect_ex = socket.getaddrinfo = refuse
"""


def refunding():
    """A model that asks for the same refund each time, and never words a reply the same way."""
    numbers = itertools.count(1)

    def reply(request):
        wording = f"Wording {next(numbers)}."
        if request["messages"][-1]["role"] == "tool":
            return {"content": f"It is done. {wording}"}
        return call("refund", order=7) | {"content": wording}

    return reply


def pytest_offline(*paths, cwd, python=sys.executable, **variables):
    """With no network and no key. Returns the exit status and what was printed."""
    (cwd / "no_network.py").write_text(NO_NETWORK)
    env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", **variables}
    command = [python, "-m", "pytest", "-q", "-p", "no_network", "-p", "no:cacheprovider", *paths]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def run_here(path):
    """The saved test, in this process."""
    [test] = [thing for name, thing in runpy.run_path(str(path)).items() if name.startswith("test_")]
    test()
