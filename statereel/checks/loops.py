"""An agent that goes round in circles."""

import json
from collections.abc import Iterator

from statereel.checks.reading import arrivals
from statereel.model.jsontext import brief
from statereel.model.messages import calls_of
from statereel.model.records import Finding
from statereel.model.run import Run

_TIMES = 3
_FIX = """# Say in the result what to do next, and cap the calls.
create_agent(model, tools, middleware=[ToolCallLimitMiddleware(run_limit=5)])"""


def repeated_tool_call(run: Run) -> Iterator[Finding]:
    table, told = run.table, set[str]()
    for lane in run.lanes().values():
        calls: dict[str, tuple[str, str]] = {}
        # How many rounds running a call has had the same result: up to the last round, and with this one.
        earlier: dict[tuple[str, ...], int] = {}
        now: dict[tuple[str, ...], int] = {}
        for snapshot in lane:
            for change in (change for change in snapshot.changes if change.messages):
                for message in (table.parsed(ref) for ref in arrivals(run, change) if table.kind(ref) == "message"):
                    if message["type"] == "human":
                        earlier, now = {}, {}  # a person asking again is no loop
                    elif asked := calls_of(message):
                        earlier, now = now, {}
                        calls = {
                            str(c.get("id")): (str(c.get("name")), json.dumps(c.get("args"), sort_keys=True))
                            for c in asked
                        }
                    elif message["type"] == "tool" and (call := calls.get(str(message.get("tool_call_id")))):
                        key = (*call, str(message["content"]))
                        now[key] = earlier.get(key, 0) + 1
                        if now[key] == _TIMES and str(call) not in told:
                            told.add(str(call))
                            text = (
                                f"{call[0]} was called {_TIMES} times running with "
                                f"{brief(json.loads(call[1]), 60)}, and gave the same result each time."
                            )
                            node = next((write.node for write in change.writes), None)
                            yield Finding(
                                "repeated-tool-call",
                                "warning",
                                snapshot.index,
                                change.field,
                                node,
                                text,
                                _FIX,
                                message["id"],
                                str(call),
                            )
