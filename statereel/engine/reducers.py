"""One old value and one write, through several real reducers side by side."""

import operator
from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, LastValue
from langgraph.graph import add_messages

from statereel.codec.encoder import Encoder
from statereel.codec.expression import evaluate
from statereel.engine import internals
from statereel.engine.load import Settings, load
from statereel.engine.session import Session
from statereel.model.diff import change_of
from statereel.model.requests import STAND_IN, ReducerResult, TryReducers
from statereel.model.values import Values


def try_reducers(session: Session, request: TryReducers) -> list[ReducerResult]:
    old, write = evaluate(request.old, "The old value"), evaluate(request.write, "The write")
    messages: Any = add_messages
    channels: dict[str, BaseChannel] = {
        "add_messages": BinaryOperatorAggregate(list, messages),
        "operator.add": BinaryOperatorAggregate(list, operator.add),
        "no reducer (overwrite)": LastValue(Any),
    }
    if request.openai_format:
        formatted = BinaryOperatorAggregate(list, messages(format="langchain-openai"))
        channels['add_messages(format="langchain-openai")'] = formatted
    if request.target:
        origin = session.origin(request.target)
        with load(origin, Settings(endpoint=STAND_IN if origin.needs_model else None)) as loaded:
            for key, name in internals.graph_fields(loaded.graph).items():
                channel: Any = loaded.graph.channels[key]
                reducer = internals.reducer_name(channel)
                if reducer not in (None, "add_messages", "operator.add"):
                    channels[f"{reducer} ({name})"] = channel
    return [_result(name, channel, deepcopy(old), deepcopy(write)) for name, channel in channels.items()]


def _result(name: str, spec: BaseChannel, old: Any, write: Any) -> ReducerResult:
    encoder = Encoder(Values())
    table, before = encoder.table, encoder.put(old)
    try:
        channel = spec.from_checkpoint(old)
        channel.update([write])
        value = channel.get()
    except Exception as error:
        return ReducerResult(name, error=f"{type(error).__name__}: {error}")
    after = encoder.put(value)
    change = change_of(table, name, before, after)
    items = value if isinstance(value, list) else []
    kept = set(table.items(before)) if table.kind(before) == "list" else set()
    marks = [
        None if encoder.put(item) in kept else "replaced" if getattr(item, "id", None) in change.replaced else "added"
        for item in items
    ]
    messages = [isinstance(item, BaseMessage) for item in items]
    return ReducerResult(name, table.view(after), messages, marks, change.removed)
