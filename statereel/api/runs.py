"""`Run`, and the functions that start or load one."""

import html
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from statereel import checks
from statereel.api.options import (
    CallOptions,
    EditOptions,
    GraphOrTarget,
    InvokeOptions,
    RepeatOptions,
    ResendOptions,
    RunOptions,
    SampleOptions,
    call_options,
    listed,
    split_graph,
    take_change,
    take_test,
)
from statereel.compat.selfcheck import check
from statereel.errors import Refused
from statereel.importers import run_id_for
from statereel.model import requests
from statereel.model.calls import call_json
from statereel.model.experiment_plans import rates_outside
from statereel.model.experiments import Experiment
from statereel.model.model_calls import find_call
from statereel.model.records import Finding, Snapshot, stopped
from statereel.model.replay_report import OLDER_RECORDING, is_older_recording, replay_report
from statereel.model.requests import Cursor, Edit, ReplayChoice, item_edit
from statereel.model.run import Run as StoredRun
from statereel.model.sample_outcomes import Grouping
from statereel.model.values import Ref
from statereel.storage import Store, home

if TYPE_CHECKING:
    import pandas as pd

_UNSET: Any = object()


def _perform(request: Any, graph: Any, live: dict[Ref, Any], test: Callable[[Any], bool] | None = None) -> Any:
    """Carries out a request in this process. A run that it gives is returned as a public Run."""
    # Imported here so that reading runs needs no LangGraph, and after `check` has found the private names they use.
    check()
    from statereel.execution.actions import perform
    from statereel.execution.session import Session

    with Store() as store:
        session = Session(store, graph=graph, check=test, live=dict(live))
        result = perform(session, request)
        if not isinstance(result, StoredRun | requests.Replayed):
            return result
        run = Run(**vars(store.load_into_memory(result.id)), attached=graph, live=session.live)
    if isinstance(result, requests.Replayed):
        run.differences, run.excused = result.differences, result.excused
    return run


async def _aperform(request: Any, graph: Any, live: dict[Ref, Any]) -> "Run":
    """Like `_perform`, from another thread. The graph is imported, built and awaited on the caller's event loop."""
    check()
    from statereel.loading.event_loop import CallersLoop
    from statereel.recording.failures import Stopped

    on_cancel = Stopped(stopped("The caller was cancelled."))
    return await CallersLoop().lend(partial(_perform, request, graph, live), on_cancel)


@dataclass(repr=False)
class Run(StoredRun):
    """A recorded run of a graph. Get one from `run`, `arun`, `load` or `Recording.runs`.

    `edit` and `invoke` leave this object as it is. They return the run that they wrote to: the same run made longer,
    or a new branch if the snapshot was not its last. In a notebook, a Run shows the player.

    Attributes:
        id: The id that `load` and the command line take.
        graph: The name of the graph.
        status: "running", "done", "paused", "stopped" or "failed".
        parent: For a branch, the id of the `run` that it left and the snapshot `at` which it did. Otherwise None.
        snapshots: The state after the input, each step and each edit. A snapshot has `index`, `source`, `path`,
            `nodes`, `next` and `changes`, and `values` and `calls` as plain JSON data.
        output: What the latest call of the graph returned, as plain JSON data.
        error: Why the run failed or stopped, with `type`, `message` and `node`. Otherwise None.
        interrupts: The interrupts that wait for an answer, each as a dict with `id` and `value`.
        context: The context of the latest call, as plain JSON data.
        metadata: The `metadata` in the config of the latest call.
    """

    attached: Any = None
    """The graph object or target that `edit`, `invoke` and `replay` use when they are given none."""
    live: dict[Ref, Any] = field(default_factory=dict, compare=False)
    """The contexts and configs that the caller gave. They may hold what cannot be saved, such as a connection."""
    differences: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """On a run that `replay` returned: the changes in the first snapshot that differs from the recording."""
    excused: list[dict[str, Any]] = field(default_factory=list, compare=False)
    """On a run that `replay` returned: the differences that were allowed, each with the reason."""
    report: str = field(default="", compare=False)
    """On a run that `replay` returned: how it differs from the recording, as text. Empty if it is the same."""

    @property
    def findings(self) -> list[Finding]:
        """The problems that statereel's checks find in this run.

        Each has `code`, `severity`, `at`, `field`, `node`, `message`, `fix`, `file`, `line` and `count`.
        """
        if not home().is_dir():  # it may have been a temporary folder, which must not be created again
            return checks.findings(self)
        with Store() as store:
            return checks.findings(self, store)

    def request(self, *, at: int | None = None, call: int | None = None, part: str | None = None) -> dict[str, Any]:
        """Returns what a model was sent, part by part, as `statereel request --json` prints it. Nothing is run.

        Args:
            at: The index of the snapshot whose `calls` hold the model call. By default the last that has one.
            call: Which of that step's model calls, from 0. By default the last.
            part: Return one part with its content: "system", "tool:NAME", a message's id, "parameters" or "reply".

        Raises:
            Refused: There is no such model call, or no such part.
        """
        from statereel.view.request_json import request_json

        return request_json(self, at, call, part)

    def request_sizes(self) -> list[dict[str, Any]]:
        """Returns the size of each model call's request, as `statereel request --sizes --json` prints it."""
        from statereel.view.request_sizes import request_sizes

        return [dict(size) for size in request_sizes(self)]

    def _cursor(self, at: int | None, graph: Any) -> tuple[Cursor, Any]:
        target, graph_object = split_graph(self.attached if graph is None else graph)
        return Cursor(self.id, self.at(at).index, target), graph_object

    def _edit(
        self,
        kind: type[requests.ApplyEdit],
        update: Any = None,
        *,
        at: int | None = None,
        append: Any = None,
        replace: tuple[str, Any] | None = None,
        remove: str | None = None,
        put: tuple[Any, str, dict[str, Any]] | None = None,
        delete: tuple[Any, str] | None = None,
        field: str = "messages",
        graph: Any = None,
    ) -> Any:
        if sum(given is not None for given in (update, append, replace, remove, put, delete)) != 1:
            raise Refused("Give exactly one of update, append, replace and remove, or for the store, put or delete.")
        if put is not None:
            edit = item_edit("put", put)
        elif delete is not None:
            edit = item_edit("delete", delete)
        elif replace is not None:
            if not isinstance(replace, tuple | list) or len(replace) != 2:
                raise Refused("replace takes a message id and its new content, as in replace=('a1', 'Hello').")
            edit = Edit("replace", field, replace[0], value={"content": replace[1]})
        elif append is not None:
            edit = Edit("append", field, value=append)
        else:
            edit = Edit("update", value=update) if remove is None else Edit("remove", field, remove)
        cursor, graph_object = self._cursor(at, graph)
        return _perform(kind(cursor, edit), graph_object, self.live)

    def edit(self, update: dict[str, Any] | None = None, **how: Unpack[EditOptions]) -> Self:
        """Writes to the state through the graph's reducers, or to the long-term store. No node runs.

        Give exactly one of `update`, `append`, `replace`, `remove`, `put` and `delete`.

        Args:
            update: Values by field, as a node would return them.
            append: A message to add.
            replace: `(id, text)`, to change the content of that message.
            remove: The id of a message to remove.
            put: `(namespace, key, value)`, to set an item in the store that statereel supplies.
            delete: `(namespace, key)`, to delete such an item.
            at: The index of the snapshot to edit, from the end if negative. By default the last.
            field: The message field for `append`, `replace` and `remove`. By default "messages".
            graph: A graph object or a target to use in place of the run's own.

        Returns:
            The run whose last snapshot is the edit: this run made longer, or a new branch. `invoke` continues it.

        Raises:
            Refused: The snapshot, field or message does not exist, a reducer rejects the write, or the run has no
                graph to edit with.
        """
        return self._edit(requests.ApplyEdit, update, **how)

    def preview(self, update: dict[str, Any] | None = None, **how: Unpack[EditOptions]) -> Snapshot:
        """Works out an edit without storing it. It takes the same arguments as `edit`.

        Returns:
            The snapshot that `edit` would make, with its `values`, `changes` and `next`.

        Raises:
            Refused: `edit` would refuse the same arguments.
        """
        return self._edit(requests.PreviewEdit, update, **how)

    def _continue_request(
        self,
        input: Any,
        *,
        at: int | None = None,
        prompt: str | None = None,
        resume: Any = _UNSET,
        fresh: bool = False,
        new_thread: bool = False,
        graph: Any = None,
        on_miss: Literal["live", "recorded"] | None = None,
        answer: Any = _UNSET,
        call: int | None = None,
        later_calls: bool = False,
        no_changes: bool = False,
        sample: tuple[str, int] | None = None,
        **options: Any,
    ) -> tuple[requests.Continue | requests.ContinueSample, Any]:
        cursor, graph_object = self._cursor(at if call is None else find_call(self, at, call).at, graph)
        change = take_change(options)
        resumed = None if resume is _UNSET else requests.Answer(resume)
        request = requests.Continue(cursor, prompt, None, input, resumed, fresh, call_options(**options))
        request.new_thread, request.change, request.call, request.later_calls = new_thread, change, call, later_calls
        request.options.request_changes = [] if no_changes else None
        request.decision = requests.decision_of(on_miss, None if answer is _UNSET else requests.Answer(answer))
        return requests.from_sample(request, *sample) if sample else request, graph_object

    def invoke(self, input: Any = None, **how: Unpack[InvokeOptions]) -> Self:
        """Continues the run from a snapshot. With no arguments, it runs what is next after the last one.

        From an earlier snapshot, tools by default get their recorded results and are not called again. See
        docs/replay.md.

        Args:
            input: The input for a new turn on the same thread.
            prompt: Text for a new turn, sent to the graph's message or text field.
            resume: The answer to the waiting interrupt. For several, a dict of answers by interrupt id.
            at: The index of the snapshot to continue from, from the end if negative. By default the last.
            fresh: Start a new run that takes the snapshot's state as its input.
            new_thread: Start a new run with no state, and with the store as it is at the snapshot. It needs an `input`
                or a `prompt`.
            graph: A graph object or a target to use in place of the run's own.
            on_miss: For a call that stopped the run because it had no recorded answer: "live" makes the call, and
                "recorded" uses the nearest recorded answer.
            answer: Your own answer for that call, in place of `on_miss`.
            system, rewrite, drop_message, drop_tool, param: Changes to each model request that follows. See `resend`.
            call: Rerun from just before this model call of snapshot `at`, and change that call alone.
            later_calls: With `call`, change the later calls of its node too.
            sample: `(experiment, number)`, to continue from that sample of an experiment. See `sample`.
            no_changes: Stop making the changes that this run makes to its requests.
            own_model: Use the graph's own model, if this run named another.
            **how: Also the options of `statereel.run`. A context, config or model that you leave out stays as it was
                recorded.

        Returns:
            The run that was written to: this run made longer, a new branch, or with `fresh` or `new_thread` a new run.
            If the graph raises, its `status` is "failed".

        Raises:
            Refused: Nothing is next, no interrupt waits for `resume`, the arguments conflict, or the graph or a value
                that it needs is not available.
        """
        return _perform(*self._continue_request(input, **how), self.live)

    async def ainvoke(self, input: Any = None, **how: Unpack[InvokeOptions]) -> "Run":
        """Like `invoke`, for async code. Async nodes run on the running event loop.

        The arguments, the result and the errors are those of `invoke`.
        """
        return await _aperform(*self._continue_request(input, **how), self.live)

    def resend(self, at: int | None = None, call: int | None = None, **how: Unpack[ResendOptions]) -> dict[str, Any]:
        """Sends a recorded model request once more, with changes. No tool runs, and the state stays as it is.

        Args:
            at: The snapshot whose `calls` hold the model call. By default the last that has one.
            call: Which of that step's model calls, from 0. By default its last.
            system: A new system prompt.
            rewrite: `(old, new)`, to replace a text wherever it stands in the request. Or a list or a dict of those.
            drop_message: The id of a message to leave out, or several. A tool call and its result go together.
            drop_tool: The name of a tool to leave out, or several.
            param: New values for the model's parameters, such as `{"temperature": 0}`. None removes one.
            model, base_url, api_key: Another model, as for `statereel.run`. By default the one that answered.
            own_model: Use the graph's own model, if this run named another.
            live: Programs, hosts or a subagent's tool that the node may use on its way to the call.
            timeout: How many seconds to wait for the reply.
            graph: A graph object or a target to use in place of the run's own.

        Returns:
            The call as a dict, like those in a snapshot's `calls`. `response` is the reply, or else `error` says what
            went wrong. The try is also kept with the run.

        Raises:
            Refused: There is no such call, a change matches nothing, or the model cannot be reached or built.
        """
        run, experiment = self._experiment(requests.RunExperiment(Cursor(self.id, at), "try", call), dict(how))
        node = find_call(run, experiment.at, experiment.call).node
        return call_json(run.table, node, experiment.last_call()) | {"id": experiment.id}

    def _experiment(self, request: requests.RunExperiment, options: dict[str, Any]) -> tuple[StoredRun, Experiment]:
        graph = options.pop("graph", None)
        request.cursor.target, graph_object = split_graph(self.attached if graph is None else graph)
        request.change, test = take_change(options), take_test(request, options)
        request.calls_a_sample, against = options.pop("max_calls", None), options.pop("against", None)
        request.against = getattr(against, "id", against)
        for name in ("timeout", "add_to", "fresh", "parallel", "whole", "against_at", "for_both", "only_changed"):
            setattr(request, name, options.pop(name, getattr(request, name)))
        request.options = call_options(**options)
        id = _perform(request, graph_object, self.live, test)
        with Store() as store:
            return store.load(self.id), store.experiment(self.id, id)

    def sample(
        self,
        at: int | None = None,
        call: int | None = None,
        *,
        n: int | None = None,
        at_most: float | None = None,
        at_least: float | None = None,
        group_by: Grouping | None = None,
        **how: Unpack[SampleOptions],
    ) -> dict[str, Any]:
        """Sends a recorded model request many times, and counts the outcomes. See docs/experiments.md.

        A change, a `model` or `against` makes a second variant. The two are sampled in turn, and compared.

        Args:
            at, call: Which model call, as for `resend`. With `whole`, `at` is the snapshot to run on from.
            n: How many samples each variant gets. By default 10.
            calls: Test whether the model calls this tool.
            says: Test whether it says this text, in any case.
            check: Test with a function, or "file.py:function". It gets the reply as an AIMessage, or with `whole` the
                final state, and returns a bool.
            whole: Run the graph on each time. Tools get their recorded results, and a new call ends the sample.
            max_calls: With `whole`, end a sample after this many model calls.
            against, against_at: Another run or its id, and the snapshot to use there.
            for_both: Send both variants to `model`.
            only_changed: Do not sample the original.
            at_most, at_least: Raise AssertionError if a variant's rate is beyond this.
            group_by: Group the outcomes by "tool", "path" or "text".
            add_to: The id of an experiment to continue, until each variant has `n` samples.
            fresh: Start over, even if the same experiment was left unfinished.
            parallel: How many calls to make at once. By default 4.
            **how: Also the changes and the options of `resend`.

        Returns:
            What `statereel sample --json` prints. The samples are kept with the run: see `samples`.

        Raises:
            Refused: There is no such call, `n` is out of range, the test raises, or the model cannot be reached.
        """
        from statereel.view.experiment_results import experiment_json

        has_limit, options = (at_most, at_least) != (None, None), dict[str, Any](how)
        if has_limit and not any(map(options.get, ("calls", "says", "check", "add_to"))):
            raise Refused("at_most and at_least limit the rate of a test. Add calls, says or check.")
        most = n if n is not None else 1 if how.get("add_to") else requests.DEFAULT_SAMPLES
        run, experiment = self._experiment(
            requests.RunExperiment(Cursor(self.id, at), "sample", call, most=most), options
        )
        problems = rates_outside(experiment, at_least, at_most)
        if has_limit and (problems or experiment.error):
            raise AssertionError(" ".join([*problems, experiment.error.message if experiment.error else ""]).strip())
        return experiment_json(run, experiment, group_by)

    def why(
        self,
        at: int | None = None,
        call: int | None = None,
        *,
        budget: int = requests.DEFAULT_BUDGET,
        with_question: bool = False,
        **how: Unpack[RepeatOptions],
    ) -> dict[str, Any]:
        """Finds the sentences of a recorded model request that bring a reply about. See docs/experiments.md.

        Args:
            at, call: Which model call, as for `resend`.
            budget: The most model calls to make.
            with_question: Leave out the user's latest question too.
            calls, says, check: What to look for, as for `sample`. By default the recorded reply's tool calls.
            **how: Also `add_to`, `fresh` and `parallel`, as for `sample`, and the model options of `resend`.

        Returns:
            What `statereel why --json` prints. `causes` is empty unless the `verdict` is "found".

        Raises:
            Refused: There is no such call, the reply is only text and there is no test, or the test raises.
        """
        from statereel.project.prompt_sources import project_of
        from statereel.view.experiment_results import experiment_json

        request = requests.RunExperiment(Cursor(self.id, at), "why", call, most=budget, with_question=with_question)
        run, experiment = self._experiment(request, dict(how))
        return experiment_json(run, experiment, project=project_of(run))

    def samples(self, experiment: str | None = None) -> "pd.DataFrame":
        """Returns the samples of this run's experiments, or of the one with this id, as a table with a row for each.

        Raises:
            Refused: The run has no such experiment.
        """
        import pandas as pd

        from statereel.export.sample_table import COLUMNS, sample_rows

        with Store() as store:
            run = store.load(self.id)
            found = [store.experiment(self.id, experiment)] if experiment else store.experiments(self.id)
        rows = [row for item in found for row in sample_rows(run, item)]
        return pd.DataFrame(rows, columns=COLUMNS).convert_dtypes()

    def replay(
        self,
        graph: "GraphOrTarget | None" = None,
        *,
        replay: ReplayChoice = "all",
        live: str | list[str] | None = None,
        ignore: str | list[str] | None = None,
        accept: bool = False,
        **options: Unpack[CallOptions],
    ) -> Self:
        """Repeats this whole run on today's code, with its inputs, edits and answers, and compares the two.

        Args:
            graph: A graph object or a target to use in place of the run's own.
            replay: Which calls get their recorded answers: "all", "tools", "models" or "none".
            live: Tools, hosts and programs to call for real anyway.
            ignore: Fields, or parts of one such as "order.created", whose differences do not count.
            accept: Give a call that has no recorded answer the nearest unused one, in place of stopping.
            **options: The other options of `statereel.run`.

        Returns:
            A new run. Its `report` is empty if it came out the same. `differences` and `excused` have the details.

        Raises:
            Refused: The run cannot be replayed, as when it is view-only or was read from a checkpoint database, or a
                name in `live` or `ignore` does not exist.
        """
        target, graph_object = split_graph(self.attached if graph is None else graph)
        ignored = listed(ignore)
        given = call_options(replay=replay, live=live, **options)
        request = requests.Replay(Cursor(self.id, target=target), given, accept, ignored)
        again: Self = _perform(request, graph_object, self.live)
        again.report = replay_report(self, again, again.differences)
        if again.report and is_older_recording(self) and OLDER_RECORDING not in again.report:
            again.report += f"\n{OLDER_RECORDING}"
        return again

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        redact: list[str] | None = None,
        mask: bool = True,
        form: Literal["pytest"] | None = None,
        graph: str | os.PathLike[str] | None = None,
        force: bool = False,
    ) -> list[str]:
        """Writes the run to a file. See docs/sharing.md.

        Args:
            path: The file to write. Its suffix chooses the format: .html, .reel, .py, .json or .csv.
            redact: The names of fields whose values are left out.
            mask: Whether to mask text that looks like an API key or another secret.
            form: "pytest" writes a test, and beside it the .reel that the test replays.
            graph: The target that a script or a test imports, if the run names none.
            force: Replace a file even if it is not an earlier export.

        Returns:
            The lines of a report on what was written and what was left out.

        Raises:
            Refused: The suffix is not known, the file cannot be written or replaced, or `graph` is a graph object.
        """
        from statereel.export import ScrubOptions
        from statereel.export.files import export_to

        target, graph_object = split_graph(graph)
        if graph_object is not None:
            raise Refused("An export cannot name a graph object. Give its target, such as graph='agent.py:graph'.")
        with Store() as store:
            return export_to(Path(path), store, self.id, ScrubOptions(redact or [], mask), target, form, force).report

    def _repr_html_(self) -> str:
        """Shows the player in a notebook."""
        from statereel.export import ScrubOptions, render

        with Store() as store:
            page = render(store, self.id, ".html", ScrubOptions()).data.decode()  # masked, since notebooks are shared
        # A frame keeps the player's styles and keys apart from the notebook's.
        style = "width: 100%; height: 560px; border: 1px solid #8884; border-radius: 8px"
        return f'<iframe title="statereel" style="{style}" allow="fullscreen" srcdoc="{html.escape(page)}"></iframe>'


def _start(graph: Any, input: Any, prompt: str | None, options: RunOptions) -> tuple[requests.Start, Any]:
    target, graph_object = split_graph(graph)
    return requests.Start(target, prompt, input, call_options(**options)), graph_object


def run(graph: GraphOrTarget, input: Any = None, *, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
    """Runs a graph in this process, and records the run in the store that the app reads.

    Args:
        graph: A graph object, or a target such as "agent.py:graph" or the name of a demo.
        input: The graph's input.
        prompt: Text to send to the graph's message or text field.
        context: The runtime context.
        config: A whole RunnableConfig. All of it but `callbacks` and `run_id` is recorded, and used again when the
            run is continued.
        pause_before: The node or nodes to pause before. "*" means every node.
        max_steps: Stop after this many steps. By default 1,000, or the config's `recursion_limit` if that is higher.
        replay: Which calls get recorded answers and are not made: "none", "tools", "models" or "all".
        live: Tools, hosts and programs to call for real, even while tools are replayed.
        model: A model to use in place of the graph's own: its name at `base_url`, or a name for `init_chat_model`.
        base_url: The address of an OpenAI-compatible endpoint.
        api_key: The key for that model. For the default, see docs/models.md.

    Returns:
        The recorded run. If the graph raises, its `status` is "failed" and `error` has the details.

    Raises:
        Refused: The run cannot start, as when the target cannot be imported or the input does not fit the graph.
    """
    return _perform(*_start(graph, input, prompt, options), live={})


async def arun(
    graph: GraphOrTarget, input: Any = None, *, prompt: str | None = None, **options: Unpack[RunOptions]
) -> Run:
    """Like `run`, for async code. The graph is called with `ainvoke`, on the running event loop.

    The arguments, the result and the errors are those of `run`.
    """
    return await _aperform(*_start(graph, input, prompt, options), live={})


def load(id: str | os.PathLike[str], graph: "GraphOrTarget | None" = None) -> Run:
    """Reads a recorded run.

    Args:
        id: The id of a stored run, or the path of a .reel file.
        graph: A graph object or a target to edit and continue the run with. It is needed if the run names no target.

    Returns:
        The run. A context or config that could not be saved, such as a connection, has to be given again.

    Raises:
        Refused: There is no such run, or the file cannot be read.
    """
    with Store() as store:
        return Run(**vars(store.load_into_memory(run_id_for(store, os.fspath(id)))), attached=graph)
