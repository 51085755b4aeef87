"""What `statereel record` runs in a program, once that has imported LangGraph."""

import warnings

from statereel import notices
from statereel.adapter.selfcheck import check
from statereel.errors import Refused


def record_everything() -> None:
    with warnings.catch_warnings(action="ignore"):  # they would be of imports that the program did not make
        try:
            check()  # first, since the engine imports the names that it looks for
        except Refused as refusal:
            notices.say(f"{str(refusal).partition('. ')[0]}. The program goes on, unrecorded.")
            return
        from statereel.engine.watching import blocks

    blocks.record_everything()
    notices.write(notices.HOOKED)
