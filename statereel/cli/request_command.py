"""The command that shows what a model was sent."""

import shutil
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from statereel.cli.arguments import AsJson, RunId
from statereel.cli.output import print_json, print_line
from statereel.errors import Refused
from statereel.model.json_text import cut, dumps
from statereel.model.messages import calls_of, is_text_block, text_of
from statereel.model.request_diff import PartDiff, diff_text
from statereel.storage import Store
from statereel.view.request_json import message_preview, request_json
from statereel.view.request_reader import IMPLIED
from statereel.view.request_sizes import RequestSize, request_sizes

Data = dict[str, Any]
_LARGEST_TOOLS = 3
_MOST_ROWS = 8
_MOST_DIFF_LINES = 6
_MOST_SIZES = 20
_NAME_WIDTH = 22
_BAR_WIDTH = 24


def request(
    run: RunId,
    at: Annotated[
        int | None,
        typer.Option(metavar="N", help="The snapshot with the model call. By default the last that has one."),
    ] = None,
    call: Annotated[
        int | None, typer.Option(metavar="K", help="Which of that step's model calls, from 0. By default the last.")
    ] = None,
    part: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Print one part whole: system, tool:NAME, a message's id, parameters or reply."
        ),
    ] = None,
    sizes: Annotated[bool, typer.Option("--sizes", help="Show the size of each request in the run.")] = False,
    lists_all: Annotated[bool, typer.Option("--all", help="List every row, not only what fits a screen.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a model was sent, part by part."""
    if sizes and (at, call, part) != (None, None, None):
        raise Refused("--sizes covers the whole run. Drop it, or drop --at, --call and --part.")
    with Store() as store:
        stored = store.load(run)
    data: Any = request_sizes(stored) if sizes else request_json(stored, at, call, part)
    if as_json:
        print_json(data)
    elif part is not None:
        print_line("\n".join(_part_lines(data)))
    else:
        width = max(80, shutil.get_terminal_size((120, 24)).columns)
        lines = _size_lines(data, lists_all) if sizes else _request_lines(data, lists_all)
        print_line("\n".join(cut(line, width) for line in lines))


def _request_lines(data: Data, lists_all: bool) -> Iterator[str]:
    yield f"Snapshot {data['at']}, call {data['call']}: {data['node']} → {data['model']}"
    cached = f", {data['cached']:,} cached" if data["cached"] is not None else ""
    counted = f"{data['tokens']:,} tokens by the provider's count{cached}. The parts' tokens are estimates."
    yield counted if data["counted"] else f"About {data['tokens']:,} tokens. All figures are estimates."
    yield from IMPLIED.replace(". ", ".\n").replace(", and ", ",\nand ").splitlines() if data["implied"] else ()
    if data["changes"]:
        lines = diff_text([PartDiff(**change) for change in data["changes"]]).split("\n")
        shown = lines if lists_all else [*lines[:_MOST_DIFF_LINES], *["…"] * (len(lines) > _MOST_DIFF_LINES)]
        yield "statereel changed this request after the graph's code had built it:"
        yield from (f"  {line}" for line in shown)
    yield from _comparison_lines(data, lists_all)
    yield f"{'part':<{_NAME_WIDTH}} {'tokens':>7} {'':>4}  {'from':<20} text"
    yield from _rows(data, lists_all)
    yield from [f"parameters: {dumps(data['parameters'])}"] if data["parameters"] else ()
    yield from [f"reply: {message_preview(data['reply'])}"] if data["reply"] else ()
    yield from ["error: {type}: {message}".format_map(data["error"]).replace("\n", " ")] if data["error"] else ()
    yield "Open a part with --part NAME. --all lists every part, and --sizes every request."


def _comparison_lines(data: Data, lists_all: bool) -> Iterator[str]:
    if not data["implied"]:
        marks = Counter({"left out": len(data["left_out"])}) + Counter(part["mark"] for part in data["parts"])
        counts = ", ".join(f"{count:,} {mark}" for mark, count in marks.items() if mark)
        yield f"Against the state: {counts or 'no message was left out, shortened or added'}."
    if lists_all:
        yield from (f"  left out: {name}" for name in data["left_out"])
    if difference := data["first_difference"]:
        yield f"Against the request at snapshot {difference['at']}: {difference['summary']}"
        if difference["before"] != difference["after"]:
            yield from (f"  {sign} {dumps(difference[side])}" for sign, side in (("-", "before"), ("+", "after")))


def _rows(data: Data, lists_all: bool) -> Iterator[str]:
    def row(name: str, parts: list[Data], origin: str = "", text: str = "") -> str:
        tokens = sum(part["tokens"] for part in parts)
        share = f"{tokens / (data['tokens'] or 1):.0%}"
        return f"{name:<{_NAME_WIDTH}} {tokens:>7,} {share:>4}  {origin:<20} {text}".rstrip()

    def own_row(part: Data, indent: str = "  ") -> str:
        name = part["part"]
        is_long_id = part["kind"] == "message" and len(name) > _NAME_WIDTH - 2 and not lists_all
        marks = "".join(f"[{mark}] " for mark in (part["mark"], part["edited"] and "edited") if mark)
        speaker = f"{part['type']}: " if part["kind"] == "message" else ""
        return row(
            indent + (f"…{name[-8:]}" if is_long_id else name), [part], _origin(part), marks + speaker + part["preview"]
        )

    prompts, tools, messages = (
        [part for part in data["parts"] if part["kind"] == kind] for kind in ("system", "tool", "message")
    )
    yield from (own_row(part, "") for part in prompts)
    if tools:
        yield row(f"tools ({len(tools)})", tools)
        if lists_all or len(tools) <= _LARGEST_TOOLS + 1:
            yield from map(own_row, tools)
        else:
            by_size = sorted(tools, key=lambda part: -part["tokens"])
            rest = by_size[_LARGEST_TOOLS:]
            yield from map(own_row, by_size[:_LARGEST_TOOLS])
            yield row(f"  {len(rest)} more", rest, ", ".join(part["name"] for part in rest))
    yield row(f"messages ({len(messages):,})", messages)
    done = 0
    for position in range(len(messages)) if lists_all else _worth_a_row(messages):
        if skipped := messages[done:position]:
            yield own_row(skipped[0]) if len(skipped) == 1 else row(f"  {len(skipped):,} more", skipped)
        yield own_row(messages[position])
        done = position + 1


def _worth_a_row(messages: list[Data]) -> list[int]:
    """Returns the positions of the first message, the newest, the largest and the first that is marked."""
    positions = range(len(messages))
    if len(messages) <= _MOST_ROWS:
        return list(positions)
    marked = [position for position in positions if messages[position]["mark"] or messages[position]["edited"]]
    largest = max(positions, key=lambda position: messages[position]["tokens"])
    return sorted({0, largest, *marked[:1], *positions[-3:]})


def _origin(part: Data) -> str:
    if part["at"] is not None:
        return f"{part['node']} at {part['at']}" if part["node"] else f"snapshot {part['at']}"
    if not part["sources"]:
        return ""
    main = max(part["sources"], key=lambda source: source["end"] - source["start"])
    return f"{main['file'].rpartition('/')[2]}:{main['line']}"


def _part_lines(part: Data) -> Iterator[str]:
    if "kind" not in part:
        yield dumps(part["content"], indent=2)
        return
    facts = [part["type"], part["mark"] != "left out" and f"about {part['tokens']:,} tokens", part["mark"]]
    facts += [part["edited"] and "changed by statereel", part["at"] is not None and f"from {_origin(part)}"]
    yield f"{part['part']}: {', '.join(filter(None, facts))}"
    for source in part["sources"]:
        text = f"text {source['text'] + 1}, " if len(part["texts"]) > 1 else ""
        yield f"  {text}lines {source['start'] + 1}-{source['end']}: {source['file']}:{source['line']}"
    yield ""
    yield from [dumps(part["content"], indent=2)] if part["kind"] == "tool" else _message_lines(part["content"])
    if part["in_state"]:
        yield "\nIn the state:\n"
        yield from _message_lines(part["in_state"]) if isinstance(part["in_state"], dict) else [dumps(part["in_state"])]


def _message_lines(message: Data) -> Iterator[str]:
    content = message.get("content")
    for block in content if isinstance(content, list) else filter(None, [content]):
        yield text_of([block]) if is_text_block(block) else cut(dumps(block), 2_000)  # it may be an image's bytes
    yield from (f"{call.get('name')}({dumps(call.get('args'), indent=2)})" for call in calls_of(message))


def _size_lines(sizes: list[RequestSize], lists_all: bool) -> Iterator[str]:
    if not sizes:
        yield "This run made no model call."
        return
    stride = 1 if lists_all else -(-len(sizes) // _MOST_SIZES)
    groups = [sizes[start : start + stride] for start in range(0, len(sizes), stride)]
    most = max(size["tokens"] for size in sizes) or 1
    yield "   at call   tokens  system   tools messages  cached  █ system ▒ tools ░ messages"
    for size in (max(group, key=lambda size: size["tokens"]) for group in groups):
        shares = size["system"] + size["unknown"], size["tools"], size["messages"]
        bar = "".join(sign * round(tokens * _BAR_WIDTH / most) for sign, tokens in zip("█▒░", shares, strict=True))
        total = f"{'' if size['counted'] else '~'}{size['tokens']:,}"
        cached = "" if size["cached"] is None else f"{size['cached']:,}"
        figures = f"{total:>8} {shares[0]:>7,} {shares[1]:>7,} {shares[2]:>8,} {cached:>7}"
        yield f"{size['at']:>5} {size['call']:>4} {figures}  {bar:<{_BAR_WIDTH + 1}} {size['node']}"
    if stride > 1:
        yield f"Each row is the largest of {stride} requests in a row. --all lists all {len(sizes):,}."
    yield "The shares are estimates, and so is a total with ~."
