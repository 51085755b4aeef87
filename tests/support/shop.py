"""A service as people write it, knowing nothing of statereel. Copy this file into a folder and serve `shop:app`."""

import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel


class Clerk(BaseChatModel):
    _llm_type: str = "clerk"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        last, number = messages[-1], len(messages)
        if last.type == "human" and "order" in last.content:
            call = {"name": "find_order", "args": {"words": last.content}, "id": f"call-{number}"}
            answer = AIMessage("", tool_calls=[call], id=f"ai-{number}")
        else:
            answer = AIMessage(f"[{messages[0].content}] {last.content}", id=f"ai-{number}")
        return ChatResult(generations=[ChatGeneration(message=answer)])

    async def _agenerate(self, messages, *arguments, **options):
        await asyncio.sleep(float(os.environ.get("MODEL_SECONDS", 0)))
        return self._generate(messages)


@dataclass
class Customer:
    language: str = "English"


@dynamic_prompt
def in_their_language(request):
    return f"Answer in {request.runtime.context.language}."


async def find_order(words: str) -> str:
    """Look an order up."""
    return f"Shipped: {words}"


def build_agent(checkpointer=None):
    middleware = [in_their_language]
    return create_agent(
        Clerk(), [find_order], middleware=middleware, context_schema=Customer, checkpointer=checkpointer
    )


@asynccontextmanager
async def lifespan(app):
    options = {"autocommit": True, "row_factory": dict_row}
    async with AsyncConnectionPool(os.environ["DATABASE_URL"], kwargs=options, open=False) as pool:
        app.state.saver = AsyncPostgresSaver(pool)
        yield


app = FastAPI(lifespan=lifespan)


class Question(BaseModel):
    thread: str
    text: str
    user: str = "someone"
    language: str = "English"


@app.get("/pid")
async def pid():
    return os.getpid()


@app.post("/chat")
async def chat(question: Question):
    config = {"configurable": {"thread_id": question.thread}, "metadata": {"user_id": question.user}}
    given = {"messages": [HumanMessage(question.text, id=f"human-{question.text}")]}
    state = await build_agent(app.state.saver).ainvoke(given, config, context=Customer(question.language))
    return state["messages"][-1].content
