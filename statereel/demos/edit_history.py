"""A new id appends, a known id replaces, and RemoveMessage removes. Tools called together all read the
state from before their step.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NotRequired

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware.types import OmitFromInput
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import Runnable
from langgraph.types import Command

from statereel.offline import OfflineModel


class State(AgentState):
    user_name: NotRequired[str]
    edit_log: NotRequired[Annotated[list[str], OmitFromInput]]


@dataclass
class Context:
    user_name: str


@tool
def load_user_name(runtime: ToolRuntime[Context, Any]) -> Command:
    """Copy the current user's name into the state."""
    name = runtime.context.user_name
    update: dict[str, Any] = {"user_name": name}
    update["messages"] = [ToolMessage(f"Loaded user name: {name}", tool_call_id=runtime.tool_call_id)]
    return Command(update=update)


@tool
def greet_user(state: Annotated[dict[str, Any], InjectedState]) -> str:
    """Greet the user whose name is in the state."""
    name = state.get("user_name")
    return f"Hello, {name}!" if name else "No name in the state yet."


def graph(model: BaseChatModel | None = None) -> Runnable:
    return create_agent(
        model or OfflineModel(),
        [load_user_name, greet_user],
        system_prompt="To greet the user, call load_user_name and greet_user in one message.",
        state_schema=State,
        context_schema=Context,
    )


def logged(state: dict[str, Any], message: Any, entry: str) -> dict[str, Any]:
    # edit_log has no reducer, so each write carries the whole list.
    return {"messages": [message], "edit_log": [*state.get("edit_log", []), entry]}


def new_id(state: dict[str, Any], wanted: str) -> str | None:
    """A known id would replace its message. A message with none is given a new one."""
    return None if any(message.id == wanted for message in state["messages"]) else wanted


def append_note(state: dict[str, Any]) -> dict[str, Any]:
    return logged(state, HumanMessage("Note: greeting sent.", id=new_id(state, "note-append")), "appended a note")


def revise_answer(state: dict[str, Any]) -> dict[str, Any]:
    answer = [message for message in state["messages"] if message.type == "ai" and not message.tool_calls][-1]
    text = answer.text if "(revised)" in answer.text else f"Have a very good day, {state['user_name']}!"
    revised = answer.model_copy(update={"content": f"{text} (revised)"})
    return logged(state, revised, "replaced the answer")


def remove_result(state: dict[str, Any]) -> dict[str, Any]:
    calls = [call["id"] for message in state["messages"] if message.type == "ai" for call in message.tool_calls]
    result = next(message for message in state["messages"] if message.type == "tool" and message.tool_call_id in calls)
    return logged(state, RemoveMessage(id=result.id), "removed a tool result")


GUIDE = {
    "prompt": "Greet the current user.",
    "context": {"user_name": "小明"},
    "try": [
        {
            "label": "Append a note",
            "expect": "The note has a new id: one more message.",
            "update": append_note,
        },
        {
            "label": "Replace the answer by id",
            "expect": "A known id: same place, same count.",
            "update": revise_answer,
        },
        {
            "label": "Remove a tool result",
            "expect": "One fewer, and a call has lost its result.",
            "update": remove_result,
        },
        {
            "label": "Ask who was greeted",
            "expect": "The model knows only what the edited messages say.",
            "prompt": "Who was greeted?",
            "id": lambda state: new_id(state, "user-followup"),
        },
    ],
}
