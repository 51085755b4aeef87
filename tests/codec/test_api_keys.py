"""No client's key and no SecretStr reaches the data folder, wherever it sits."""

import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import httpx
import openai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel, PrivateAttr, Secret, SecretBytes, SecretStr, computed_field, field_serializer
from pydantic.v1 import BaseModel as OldModel
from pydantic.v1 import SecretStr as OldSecretStr

import statereel
from statereel.codec.encoder import Encoder
from statereel.model.values import Values
from statereel.storage.rows import NODE_COLUMNS, SNAPSHOT_BODIES, snapshot_json, unpack_node
from tests.support.graphs import State, chain, codes, last

KEY = "plain-words-that-no-rule-would-mask"
NOWHERE = "http://127.0.0.1/v1"  # never called


@dataclass
class Settings:
    user: str
    held: object


class Revealing(BaseModel):
    token: SecretStr

    @field_serializer("token")
    def reveal(self, token):
        return token.get_secret_value()


class Computed(BaseModel):
    _token: SecretStr = PrivateAttr(SecretStr(KEY))

    @computed_field
    def token(self) -> SecretStr:
        return self._token


class Old(OldModel):
    token: OldSecretStr


class SearchClient(BaseModel):
    api_key: str


class Slotted:
    __slots__ = ("_api_key",)

    def __init__(self):
        self._api_key = KEY

    def __repr__(self):
        return f"Slotted({self._api_key})"


def model(**settings):
    return ChatOpenAI(**{"model": "small", "base_url": NOWHERE, "api_key": KEY} | settings)


def nested(value, depth):
    return [nested(value, depth - 1)] if depth else value


def with_header():
    return model(api_key="none", default_headers={"X-Api-Key": KEY})


HOLDERS = {
    "SecretStr": lambda: SecretStr(KEY),
    "SecretBytes": lambda: SecretBytes(KEY.encode()),
    "Secret": lambda: Secret[str](KEY),
    "ChatOpenAI": model,
    "ChatAnthropic": lambda: ChatAnthropic(model="small", base_url=NOWHERE, api_key=KEY),
    "embeddings": lambda: OpenAIEmbeddings(base_url=NOWHERE, api_key=KEY),
    "header": with_header,
    "address": lambda: model(api_key="none", base_url=f"http://me:{KEY}@127.0.0.1/v1"),
    "chain": lambda: ChatPromptTemplate([("user", "hi")]) | with_header().bind(stop="x"),
    "method": lambda: with_header().invoke,
    "partial": lambda: partial(ChatOpenAI, api_key=KEY),
    "openai": lambda: openai.OpenAI(base_url=NOWHERE, api_key=KEY),
    "httpx": lambda: httpx.Client(headers={"Authorization": f"Bearer {KEY}"}),
    "headers": lambda: httpx.Headers({"x-api-key": KEY}),
    "request": lambda: httpx.Request("GET", f"{NOWHERE}?key={KEY}"),
    "exception": lambda: httpx.RequestError(
        f"Bad key {KEY}", request=httpx.Request("GET", NOWHERE, headers={"Authorization": f"Bearer {KEY}"})
    ),
    "namespace": lambda: SimpleNamespace(api_key=KEY),
    "own repr": Slotted,
    "own client": lambda: SearchClient(api_key=KEY),
    "dataclass": lambda: Settings("Ada", model()),
    "namedtuple": lambda: namedtuple("Pair", "user key")("Ada", SecretStr(KEY)),
    "serializer": lambda: Revealing(token=KEY),
    "computed": Computed,
    "pydantic 1": lambda: Old(token=KEY),
    "number keys": lambda: {1: with_header(), 2: SecretStr(KEY)},
    "deep": lambda: nested(Revealing(token=KEY), 80),
    "artifact": lambda: ToolMessage("ok", tool_call_id="1", artifact={"key": SecretStr(KEY)}),
}


def stored(home):
    """Every byte of the folder, and the snapshots and values, which are compressed there."""
    raw = b"".join(path.read_bytes() for path in home.iterdir() if path.is_file())
    with closing(sqlite3.connect(home / "runs.sqlite")) as db:
        nodes = [unpack_node(row)[1] for row in db.execute(f"SELECT {NODE_COLUMNS} FROM nodes")]
        raw += b"".join(node.blob or b"" for node in nodes)
        return raw + b"".join(snapshot_json(*row) for row in db.execute(SNAPSHOT_BODIES, (0, 2**62)))


@pytest.mark.parametrize("name", HOLDERS)
def test_a_key_is_not_stored_wherever_its_holder_sits(name, home):
    held, got = HOLDERS[name](), []

    def work(state, config, runtime):
        got.extend([state["value"], config["configurable"]["held"], runtime.context["held"]])
        return {"other": held, "log": [held, "a marker"], "undeclared": held}

    builder = StateGraph(State).add_node(work).add_node("ask", lambda state: interrupt(held)).add_edge("work", "ask")
    builder.add_conditional_edges(START, lambda state: [Send("work", {"value": held})])
    statereel.run("qa")
    # While another connection is open, the write-ahead log stays.
    with closing(sqlite3.connect(home / "runs.sqlite")) as db:
        db.execute("SELECT * FROM runs").fetchall()
        run = statereel.run(builder, {"value": held}, context={"held": held}, config={"held": held})
        assert (home / "runs.sqlite-wal").stat().st_size
        everything = stored(home)
    assert run.status == "paused" and [item is held for item in got] == [True] * 3
    assert b"a marker" in everything and KEY.encode() not in everything


def test_a_client_shows_as_a_placeholder_and_continuing_takes_it_again(server, home):
    def answer(state, runtime):
        return {"messages": [runtime.context.held.invoke("hi")]}

    graph, context = chain(answer=answer), Settings("Ada", model(base_url=server.url))
    run = statereel.run(graph, {}, context=context, pause_before="answer")
    placeholder = {"$type": "ChatOpenAI", "repr": "<ChatOpenAI for small, not recorded because it holds a key>"}
    assert run.context == {"user": "Ada", "held": placeholder}
    run = run.invoke(context=context)
    assert run.status == "done" and len(server.requests) == 1 and KEY.encode() not in stored(home)


def test_a_secret_in_the_state_is_no_fault_of_the_graph():
    run = statereel.run(chain(a=lambda state: {"value": SecretStr(KEY)}), {})
    assert last(run)["value"] == {"$type": "SecretStr", "repr": "<a secret, not recorded>"} and codes(run) == []


def test_a_secret_in_an_opened_database_is_not_copied(cli, tmp_path, home):
    with SqliteSaver.from_conn_string(str(tmp_path / "saved.sqlite")) as saver:
        graph = chain(a=lambda state: {"value": Settings("Ada", SecretStr(KEY))}).compile(saver)
        graph.invoke({"other": SecretStr(KEY)}, {"configurable": {"thread_id": "1"}})
    [run] = cli("open", tmp_path / "saved.sqlite")
    assert cli.values(run)["value"]["fields"]["user"] == "Ada" and KEY.encode() not in stored(home)


@pytest.mark.parametrize(
    "value",
    [
        FakeListChatModel(responses=["hi"]),
        Settings("Ada", {"api_key": "text that a person passed as data"}),
        ToolMessage("from pydantic.types import SecretStr", tool_call_id="1", artifact={1, 2}),
        ValueError("no key here"),
    ],
)
def test_what_holds_no_key_is_kept_for_continuing(value):
    table = Values()
    assert table.nodes[Encoder(table).put(value)].blob


def test_a_key_that_the_server_quotes_is_not_stored(server, home):
    server.key, client = "another", model(base_url=server.url)
    run = statereel.run(chain(answer=lambda state: {"messages": [client.invoke("hi")]}), {})
    assert "provided: [key]" in run.error.message and KEY.encode() not in stored(home)
