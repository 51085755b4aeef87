"""Helpers for the checks of model requests: who put a part into a request, and fixes that change what is sent."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from statereel.checks.check import at_line
from statereel.checks.fixes import make_fix
from statereel.checks.inspection import node_info, node_path, who
from statereel.model.calls import Middleware, ModelCall
from statereel.model.message_writers import MessageWriters
from statereel.model.records import Finding, Snapshot, Task
from statereel.model.run import Run
from statereel.model.values import Ref

_MIDDLEWARE = """@wrap_model_call
def mend_request(request, handler):
    {part} = request.{part}
    {part} = {cure}
    return handler(request.override({part}={part}))

middleware = [*middleware, mend_request]"""


@dataclass
class Sent:
    """A model call, with the task that made it."""

    run: Run
    snapshot: Snapshot
    task: Task
    call: ModelCall

    @property
    def items(self) -> list[Ref]:
        return self.run.table.items(self.call.messages)

    @property
    def node(self) -> str:
        return node_path(self.snapshot, self.task.node)

    @property
    def is_an_agents(self) -> bool:
        """Whether the node is `create_agent`'s, so that only middleware can change the request."""
        info = node_info(self.run, self.snapshot, self.task.node)
        return bool(info and info.is_library and info.name == "model")

    def changer(self, part: str, is_at_fault: Callable[[list[Ref]], bool] = lambda items: True) -> Middleware | None:
        """Returns the first middleware that changed this part, and passed on messages that are at fault."""
        changers = [item for item in self.call.middleware if part in item.changed]
        passed = ((item, self.run.table.items(item.messages or self.call.messages)) for item in changers)
        return next((item for item, items in passed if is_at_fault(items)), None)

    def sender(self, middleware: Middleware | None) -> str:
        """Returns the name of the middleware, or else of the node, for the start of a sentence."""
        return f"The middleware {middleware.name} in {self.node}" if middleware else self.node

    def blamed(self, finding: Finding, middleware: Middleware | None) -> Finding:
        """Returns the finding, pointing at the middleware's line if there is one."""
        return at_line(finding, middleware.code if middleware else None)

    def moved_to_writer(self, finding: Finding, ref: Ref, writers: MessageWriters) -> Finding | None:
        """Returns the finding moved to where the state got this message, or None if the state never held it."""
        [writer] = writers.of([ref], self.snapshot.index)
        if writer is None:
            return None
        snapshot, message = self.run.snapshots[writer.at], self.run.table.parsed(ref)
        name = next((change.field for change in snapshot.changes if change.messages), None)
        text = f"{finding.message} {who(snapshot, writer.node)} wrote that message at snapshot {writer.at}."
        place = {"at": writer.at, "node": writer.node, "field": name, "message_id": message.get("id")}
        return replace(finding, message=text, subject=message.get("name") or finding.subject, **place)

    def fix(self, advice: str, cure: str, part: str = "messages") -> str:
        """Returns a fix that sends `cure`, an expression of `messages` or of `tools`, in place of that part."""
        if not cure:
            return make_fix(advice, "").rstrip()
        if self.is_an_agents:
            where = "Pass this middleware to create_agent, after the others. For an async agent, make it async."
            return make_fix(f"{advice} {where}", _MIDDLEWARE.format(part=part, cure=cure))
        return make_fix(f"{advice} In {self.task.node}, just before the model is called:", f"{part} = {cure}")


def known_requests(run: Run, snapshot: Snapshot, task: Task) -> list[Sent]:
    """Returns those of a task's model calls whose messages are known."""
    calls = [call for call in task.calls if not call.is_inferred and run.table.kind(call.messages) == "list"]
    return [Sent(run, snapshot, task, call) for call in calls]
