"""A web service that tracks parcels. It keeps one LangGraph thread for each user."""

import re
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from scripted_model import ScriptedModel
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route


@tool
def track(parcel: str) -> str:
    """Look up where a parcel is."""
    return {"7001": "in Leeds", "7002": "ERR_NO_SCAN"}.get(parcel, "unknown")


def script(messages: list[BaseMessage]) -> AIMessage:
    """Track the parcel that the user names, and repeat what the tool says."""
    last = messages[-1]
    if last.type == "tool":
        return AIMessage(f"Your parcel is {last.content}.")
    if number := re.search(r"\d+", str(last.content)):
        return AIMessage("", tool_calls=[{"name": "track", "args": {"parcel": number[0]}, "id": uuid4().hex[:8]}])
    return AIMessage("Please give me a parcel number.")


graph = create_agent(ScriptedModel(script=script), [track], checkpointer=InMemorySaver())


async def chat(request: Request) -> PlainTextResponse:
    question = (await request.body()).decode()
    thread = {"thread_id": request.path_params["user"]}
    state = await graph.ainvoke({"messages": [("user", question)]}, {"configurable": thread})
    return PlainTextResponse(state["messages"][-1].content + "\n")


app = Starlette(routes=[Route("/chat/{user}", chat, methods=["POST"])])
