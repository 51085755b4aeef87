"""A store as a recorded service leaves it: threads of several turns, with metadata and some kB of messages."""

import random
import sqlite3
from contextlib import closing

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

import statereel
from statereel.storage import home
from statereel.storage.rows import LINE

TURNS = 3
_WORDS = "the order was shipped on Monday and should reach Zürich soon — we’re sorry for any delay with it".split()  # noqa: SIM905


def _prose(words: int) -> str:
    return " ".join(random.choices(_WORDS, k=words))


def _call(state: MessagesState) -> dict:
    call = {"name": "look_up", "args": {"query": _prose(8)}, "id": f"call-{len(state['messages'])}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def _tool(state: MessagesState) -> dict:
    return {"messages": [ToolMessage(_prose(180), tool_call_id=f"call-{len(state['messages']) - 1}")]}


def _answer(state: MessagesState) -> dict:
    return {"messages": [AIMessage(_prose(140))]}


def conversation() -> statereel.Run:
    graph = (
        StateGraph(MessagesState).add_sequence([_call, _tool, _answer]).add_edge(START, "_call").compile(name="desk")
    )
    config = {"metadata": {"user_id": "user-NUMBER-", "plan": "team"}}
    run = statereel.run(graph, {"messages": [("user", _prose(30))]}, config=config)
    for _ in range(TURNS - 1):
        run = run.invoke(prompt=f"{_prose(30)} about parcel NUMBER.")
    return run


def fill(copies: int) -> None:
    """Copies of one conversation, row by row. Each has its own number in its thread, metadata and messages."""
    run = conversation()
    with closing(sqlite3.connect(home() / "runs.sqlite")) as db, db:
        (line,) = db.execute("SELECT line FROM runs WHERE id = ?", (run.id,)).fetchone()
        (last,) = db.execute("SELECT max(line) FROM runs").fetchone()
        for n in range(last + 1, last + 1 + copies):
            names = {"n": n, "line": line, "old": run.id, "new": f"r{n:010x}", "thread": f"thread-{n}", "size": LINE}
            for statement in _COPYING:
                db.execute(statement, names)


_COPYING = [
    """INSERT INTO runs SELECT :n, :new, :n, :new, graph, :thread, created, updated, owner, inherited,
       json_set(replace(body, :old, :new), '$.thread', :thread), source, by_hand FROM runs WHERE line = :line""",
    "INSERT INTO records SELECT :new, kind, position, body FROM records WHERE run = :old",
    "INSERT INTO searchable SELECT :new, name, replace(text, 'NUMBER', :n) FROM searchable WHERE run = :old",
    """INSERT INTO snapshots SELECT id + (:n - :line) * :size, outline, body, base FROM snapshots
       WHERE id BETWEEN :line * :size AND (:line + 1) * :size - 1""",
    """INSERT INTO nodes SELECT NULL, :n, ref, kind, type, flaw, base,
       CAST(replace(CAST(text AS TEXT), 'NUMBER', :n) AS BLOB), blob FROM nodes WHERE tree = :line ORDER BY id""",
]
