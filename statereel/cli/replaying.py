"""replay: repeats a whole run on today's code, and says where it differs."""

import os
import sys
from typing import Annotated

import typer

from statereel.cli.acting import Live, Timeout, finished_run, with_replay
from statereel.cli.arguments import AsJson, Graph, NoWrites, Python, check_no_writes
from statereel.cli.following import follow
from statereel.cli.output import say
from statereel.cli.pythons import for_going_on, tell
from statereel.cli.stdout import print_run_json
from statereel.errors import Refused
from statereel.model.records import from_data
from statereel.model.replays import OLDER_RECORDING, excused_text, is_older_recording, replay_report
from statereel.model.requests import KEY_VARIABLE, Cursor, Options, Replay, Replayed
from statereel.reels import is_reel_path, run_id_for
from statereel.store import Store, home


def replay(
    run: Annotated[str, typer.Argument(metavar="RUN|FILE.reel", help="A run's id, or a reel.")],
    graph: Graph = None,
    replayed: Annotated[
        str, typer.Option("--replay", metavar="none|tools|models|all", help="What gets its recorded answers.")
    ] = "all",
    live: Live = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Let this field of the state differ, or a part such as order.created."),
    ] = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Answer a miss with the nearest recorded answer, and rewrite the reel.")
    ] = False,
    no_mask: Annotated[
        bool, typer.Option("--no-mask", help="Rewrite it even with values that look like keys.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Rewrite it even though it then loses its other branches.")
    ] = False,
    timeout: Timeout = None,
    python: Python = None,
    as_json: AsJson = False,
    no_writes: NoWrites = False,
) -> int:
    """Repeat a whole run on today's code, with its recorded answers, and show the first state that differs."""
    from statereel.export.accepting import check_holds_one_run, rewrite_reel

    check_no_writes(no_writes, as_json)
    options = with_replay(Options(api_key=os.environ.get(KEY_VARIABLE)), replayed, live)
    if is_reel_path(run) and graph is None:
        raise Refused("A reel does not say where its graph is. Name it with --graph TARGET.")
    with Store() as store:
        old = store.load(run_id_for(store, run))
        request = Replay(
            Cursor(old.id, target=for_going_on(old.invocations[-1], graph, python)), options, accept, ignore or []
        )
        try:
            if accept and is_reel_path(run) and not force:
                check_holds_one_run(store, old, run)
            result = follow(request, timeout).wait()
        except Refused:
            for opened in store.summaries(tree=old.tree) if is_reel_path(run) else ():
                store.delete(opened.id)  # a refusal stores nothing
            raise
    # Of a worker that had to be killed, only its run's id is known.
    done = Replayed(result) if isinstance(result, str) else from_data(Replayed, result)
    new, differences = finished_run(done.id), done.differences
    report = replay_report(old, new, differences)
    is_accepted = accept and new.status in ("done", "paused")
    if is_accepted and is_reel_path(run):
        rewrite_reel(str(home()), new.id, os.path.expanduser(run), mask=not no_mask)
        print(f"Rewrote {run}", file=sys.stderr)
    if as_json:
        print_run_json(new, with_writes=not no_writes, more={"differences": differences, "excused": done.excused})
    else:
        say(f"Run {new.id}: a replay of {run}, {new.status}, {len(new.snapshots)} snapshot(s)", "bold")
        say(report or f"Every state is the same{', but for what was let pass' if done.excused else ''}.")
        if done.excused:
            say(f"\n{excused_text(done.excused)}", "dim")
    if is_older_recording(old):
        tell(OLDER_RECORDING)
    return 0 if is_accepted or (not report and new.status in ("done", "paused")) else 1
