"""The routes with which the player plans, starts, follows and stops experiments, and reruns with their changes."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

from statereel.errors import NotAllowed, Refused, unknown
from statereel.export import ScrubOptions, render
from statereel.model import json_text, requests
from statereel.model.experiment_plans import cost_of, extended, likely_behaviour, planned, sources_of, tools_offered
from statereel.model.experiments import Behaviour, ExperimentKind
from statereel.model.model_calls import find_call
from statereel.model.records import from_data, stopped, to_data
from statereel.model.request_changes import RequestChange, rewrites_between
from statereel.model.request_parts import TOOL_PREFIX, RequestData
from statereel.model.request_sentences import texts_without
from statereel.project.app_options import APP_OPTIONS
from statereel.server import run_cache
from statereel.server.continue_settings import ReuseChoice, SidebarChoices
from statereel.server.routes import Body, run_route
from statereel.storage import Store
from statereel.view.experiments import EditedText, SentPlan, experiments_payload
from statereel.worker.pool import POOL, Job

_MOST_JOBS = 200


@dataclass
class _Text:
    """An EditedText, in a form that Pydantic can check on any Python."""

    part: str
    text: int
    value: str


@dataclass
class RequestDraft:
    """What the user has changed in the request on screen."""

    texts: list[_Text] = field(default_factory=list)
    system: str | None = None
    """A system prompt for a request that has none."""
    dropped: list[str] = field(default_factory=list)
    """The names of the messages and tools to leave out."""
    params: dict[str, str] = field(default_factory=dict)
    """Each changed parameter's value as JSON text, because JavaScript would turn 1.0 into 1. Empty text removes one."""


@dataclass
class Setup:
    """An experiment as the user has set it up. The fields are those of RunExperiment."""

    kind: ExperimentKind
    most: int = 1
    behaviour: Behaviour | None = None
    whole: bool = False
    against: str | None = None
    for_both: bool = False
    with_question: bool = False
    add_to: str | None = None


def _change(id: str, body: Body) -> RequestChange:
    if not body.get("draft"):
        return RequestChange()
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


def _request(id: str, body: Body) -> requests.RunExperiment:
    choices, setup, at, call = from_data(SidebarChoices, body["settings"]), body["setup"], body["at"], body["call"]
    try:
        given = from_data(Setup, setup)
    except ValueError:
        raise Refused("Type how many times as a whole number, such as 20.") from None
    if given.whole and call is not None:
        with run_cache.reading(id) as run:
            at, call = find_call(run, at, call).starts_at(run), None
    options = replace(choices.model_options(), also_live=from_data(ReuseChoice, body).live)
    request = requests.RunExperiment(choices.cursor(id, at), call=call, options=options, fresh=True, **vars(given))
    request.change = RequestChange() if given.kind == "why" or given.add_to else _change(id, body)
    if name := given.behaviour and given.behaviour.check:
        if name not in APP_OPTIONS.checks:
            raise Refused(f"The app does not know the function {name}. Start it with --check FILE.py:{name}.")
        request.check = APP_OPTIONS.checks[name]
    return request


def _plan(id: str, body: Body) -> SentPlan:
    """Returns the most that an experiment would cost, and the tests to offer for it."""
    plan = SentPlan(cost=None, problem="", variants=[], likely=None, tools=[], checks=list(APP_OPTIONS.checks))
    try:
        with Store() as store:
            run = store.load(id)
            # The tests are offered even while the rest of the form is not valid.
            plain = _request(id, body | {"setup": body["setup"] | {"kind": "sample", "most": 1, "behaviour": None}})
            earlier = store.experiment(id, plain.add_to) if plain.add_to else None
            sources = sources_of(earlier or planned(plain, run, store.load), run, store.load)
            likely = likely_behaviour(sources)
            plan["likely"], plan["tools"] = likely and to_data(likely), tools_offered(sources)
            request = _request(id, body)
            wanted = extended(request, earlier, run, store.load) if earlier else planned(request, run, store.load)
            plan["variants"] = [variant.name for variant in wanted.variants]
            plan["cost"] = to_data(cost_of(wanted, sources_of(wanted, run, store.load)))
    except Refused as refusal:
        plan["problem"] = str(refusal)
    return plan


class _Jobs:
    """The jobs of recent experiments. One that is refused stores nothing, so only its job knows why."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, request: requests.RunExperiment) -> str:
        id = request.add_to or request.id
        with self._lock:
            if id in self._jobs and not self._jobs[id].done.is_set():
                raise Refused("This experiment is still running. Wait for it, or stop it first.")
            ended = [id for id, other in self._jobs.items() if other.done.is_set()]
            for other in ended[:-_MOST_JOBS]:
                del self._jobs[other]
            self._jobs[id] = POOL.submit(request, tokens=request.kind == "try")
        return id

    def get(self, id: str) -> Job | None:
        return self._jobs.get(id)


_JOBS = _Jobs()


def _start(id: str, body: Body) -> Any:
    """Starts an experiment and returns at once, so that even the loading of the graph can be stopped."""
    return {"id": _JOBS.start(_request(id, body))}


def _experiments(id: str, query: Body) -> Any:
    """Returns the experiments on one model call, or without `at` all of the run's.

    `awaited` names one that the player has started, and is asking about.
    """
    job = _JOBS.get(query.get("awaited", ""))
    is_busy = job is not None and not job.done.is_set()  # read first, so that a finished job's answer is in the store
    with run_cache.reading(id) as run, Store() as store:
        experiments = store.experiments(id)
        if "at" in query:
            at, call = int(query["at"]), int(query["call"])
            start = find_call(run, at, call).starts_at(run)
            experiments = [item for item in experiments if (item.at, item.call) in ((at, call), (start, None))]
        payload = experiments_payload(run, [item for item in experiments if "at" in query or item.kind != "try"])
    payload["isBusy"], payload["liveText"] = is_busy, job.live_text if job and is_busy else ""
    payload["isStopping"] = job is not None and is_busy and job.is_stopping
    try:
        if job and not is_busy:
            job.wait()
    except NotAllowed as refused:
        payload["refusal"] = {"message": refused.reason, "needs": refused.name}
    except Refused as refused:
        payload["refusal"] = {"message": str(refused)}
    return payload


def _stop_experiment(id: str, body: Body) -> Any:
    job, why = _JOBS.get(body["id"]), stopped("It was stopped with the Stop button.")
    if job is None:
        raise Refused("Another program is running this experiment. Stop it there.")
    (job.stop if job.is_stopping or body["isAtOnce"] or job.experiment is None else job.stop_sending)(why)
    return {}


def _without_cause(id: str, body: Body) -> Any:
    """Returns the texts of the request that a search's causes are in, without those."""
    with run_cache.reading(id) as run, Store() as store:
        search = store.experiment(id, body["id"])
        request = RequestData.of(run.table, find_call(run, search.at, search.call).call)
    texts = texts_without(request, search.conclusion.causes if search.conclusion else [])
    return {"texts": [EditedText(part=part, text=position, value=value) for (part, position), value in texts.items()]}


def _samples_csv(id: str, body: Body) -> Any:
    with Store() as store:
        return {"text": render(store, id, ".csv", ScrubOptions(), experiment=body["id"]).data.decode()}


def _continue_sample(id: str, body: Body) -> Any:
    choices = from_data(SidebarChoices, body["settings"])
    options = choices.options(from_data(ReuseChoice, body))
    return {"run": POOL.begin(requests.ContinueSample(choices.cursor(id, None), body["id"], body["sample"], options))}


def _rerun(id: str, body: Body) -> Any:
    choices = from_data(SidebarChoices, body["settings"])
    request = requests.Continue(choices.cursor(id, body["at"]), options=choices.options(from_data(ReuseChoice, body)))
    request.change, request.call, request.later_calls = _change(id, body), body["call"], body["laterCalls"]
    return {"run": POOL.begin(request)}


ROUTES = [
    run_route("POST", "/plan-experiment", _plan),
    run_route("POST", "/start-experiment", _start),
    run_route("GET", "/experiments", _experiments),
    run_route("POST", "/stop-experiment", _stop_experiment),
    run_route("POST", "/without-cause", _without_cause),
    run_route("POST", "/samples-csv", _samples_csv),
    run_route("POST", "/continue-sample", _continue_sample),
    run_route("POST", "/rerun-request", _rerun),
]
