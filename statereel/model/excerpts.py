"""The start of a stored value's JSON, without reading the rest."""

from collections.abc import Iterator

from statereel.model.jsontext import dumps
from statereel.model.values import Ref, Values


def excerpt(table: Values, ref: Ref | None, width: int) -> str:
    """What `brief` gives for the value's view."""
    text = ""
    for piece in _pieces(table, ref or "=null"):
        text += piece[: width + 1]
        if len(text) > width:
            return text[: width - 1] + "…"
    return text


def _pieces(table: Values, ref: Ref) -> Iterator[str]:
    kind = table.kind(ref)
    if kind == "list":
        yield "["
        for position, item in enumerate(table.items(ref)):
            if position:
                yield ","
            yield from _pieces(table, item)
        yield "]"
    elif kind == "dict":
        keys, values = map(table.items, table.children(ref))
        yield "{"
        for position, (key, item) in enumerate(zip(keys, values, strict=True)):
            if position:
                yield ","
            yield f"{dumps(table.parsed(key))}:"
            yield from _pieces(table, item)
        yield "}"
    else:
        yield dumps(table.view(ref))
