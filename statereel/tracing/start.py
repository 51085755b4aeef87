"""What `statereel record` runs in a program, once that has imported LangGraph."""

import warnings

from statereel.compat.selfcheck import check
from statereel.errors import Refused
from statereel.tracing import events


def record_everything() -> None:
    with warnings.catch_warnings(action="ignore"):  # they would be of imports that the program did not make
        try:
            check()  # first, since the engine imports the names that it looks for
        except Refused as refusal:
            events.say(f"{str(refusal).partition('. ')[0]}. The program goes on, unrecorded.")
            return
        from statereel.tracing import traced_call

    traced_call.record_everything()
    events.write(events.HOOKED)
