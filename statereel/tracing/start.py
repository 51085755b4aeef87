"""Starts tracing in a program under `statereel record`, once the program has imported LangGraph."""

import warnings

from statereel.compat.selfcheck import check
from statereel.errors import Refused
from statereel.tracing import events


def record_everything() -> None:
    """Traces every graph call from now on, or tells the user why this LangGraph cannot be recorded."""
    with warnings.catch_warnings(action="ignore"):  # they would be about imports that the program did not make
        try:
            check()  # first, since traced_call imports the private names that this checks
        except Refused as refusal:
            events.say(f"{str(refusal).partition('. ')[0]}. The program continues without being recorded.")
            return
        from statereel.tracing import traced_call

    traced_call.record_everything()
    events.write(events.HOOKED)
