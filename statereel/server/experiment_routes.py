"""The routes with which the player sends a changed request, follows the answer, and reruns with the change."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

from statereel.errors import NotAllowed, Refused, unknown
from statereel.model import json_text, requests
from statereel.model.model_calls import find_call
from statereel.model.records import from_data, stopped
from statereel.model.request_changes import RequestChange, rewrites_between
from statereel.model.request_parts import TOOL_PREFIX, RequestData
from statereel.server import run_cache
from statereel.server.continue_settings import ReuseChoice, SidebarChoices
from statereel.server.routes import Body, run_route
from statereel.storage import Store
from statereel.view.experiments import experiments_payload
from statereel.worker.pool import POOL, Job

_MOST_JOBS = 200


@dataclass
class EditedText:
    part: str
    text: int
    """Its position among the part's texts."""
    value: str


@dataclass
class RequestDraft:
    """What the user has changed in the request on screen."""

    texts: list[EditedText] = field(default_factory=list)
    system: str | None = None
    """A system prompt for a request that has none."""
    dropped: list[str] = field(default_factory=list)
    """The names of the messages and tools to leave out."""
    params: dict[str, str] = field(default_factory=dict)
    """Each changed parameter's value as JSON text, because JavaScript would turn 1.0 into 1. Empty text removes one."""


def _change(id: str, body: Body) -> RequestChange:
    draft = from_data(RequestDraft, body["draft"])
    with run_cache.reading(id) as run:
        texts = RequestData.of(run.table, find_call(run, body["at"], body["call"]).call).texts()
    rewrites = []
    for edited in draft.texts:
        if edited.text >= len(texts.get(edited.part, ())):
            raise unknown("part of the request", edited.part, texts)
        rewrites += rewrites_between(texts[edited.part][edited.text], edited.value, edited.part, edited.text)
    tools = [name.removeprefix(TOOL_PREFIX) for name in draft.dropped if name.startswith(TOOL_PREFIX)]
    messages = [name for name in draft.dropped if not name.startswith(TOOL_PREFIX)]
    params = {
        name: json_text.parse(text.strip() or "null", f"The value of {name}") for name, text in draft.params.items()
    }
    return RequestChange(draft.system, rewrites, messages, tools, params)


class _Jobs:
    """The jobs of recent experiments. One that is refused stores nothing, so only its job knows why."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, request: Any) -> str:
        job = POOL.submit(request, tokens=True)
        with self._lock:
            ended = [id for id, other in self._jobs.items() if other.done.is_set()]
            for id in ended[:-_MOST_JOBS]:
                del self._jobs[id]
            self._jobs[request.id] = job
        return str(request.id)

    def get(self, id: str) -> Job | None:
        return self._jobs.get(id)


_JOBS = _Jobs()


def _send(id: str, body: Body) -> Any:
    """Starts a try and returns at once, so that even the loading of the graph can be stopped."""
    choices = from_data(SidebarChoices, body["settings"])
    options = replace(choices.model_options(), also_live=from_data(ReuseChoice, body).live)
    return {
        "id": _JOBS.start(requests.Resend(choices.cursor(id, body["at"]), body["call"], _change(id, body), options))
    }


def _experiments(id: str, query: Body) -> Any:
    """Returns a call's experiments. `awaited` names one that the player has started, and is asking about."""
    job = _JOBS.get(query.get("awaited", ""))
    is_busy = job is not None and not job.done.is_set()  # read first, so that a finished job's answer is in the store
    with run_cache.reading(id) as run, Store() as store:
        experiments = store.experiments(id, at=int(query["at"]))
        payload = experiments_payload(run, [item for item in experiments if item.call == int(query["call"])])
    payload["isBusy"], payload["liveText"] = is_busy, job.live_text if job and is_busy else ""
    try:
        if job and not is_busy:
            job.wait()
    except NotAllowed as refused:
        payload["refusal"] = {"message": refused.reason, "needs": refused.name}
    except Refused as refused:
        payload["refusal"] = {"message": str(refused)}
    return payload


def _stop_experiment(id: str, body: Body) -> Any:
    if job := _JOBS.get(body["id"]):
        job.stop(stopped("It was stopped with the Stop button."))
        return {}
    raise Refused("Another program is running this experiment. Stop it there.")


def _rerun(id: str, body: Body) -> Any:
    choices = from_data(SidebarChoices, body["settings"])
    request = requests.Continue(choices.cursor(id, body["at"]), options=choices.options(from_data(ReuseChoice, body)))
    request.change, request.call, request.later_calls = _change(id, body), body["call"], body["laterCalls"]
    return {"run": POOL.begin(request)}


ROUTES = [
    run_route("POST", "/send", _send),
    run_route("GET", "/experiments", _experiments),
    run_route("POST", "/stop-experiment", _stop_experiment),
    run_route("POST", "/rerun-request", _rerun),
]
