"""Applies the bound that `statereel record` was given, between the collector's batches."""

import os
import time
from collections.abc import Callable

from statereel.errors import Refused
from statereel.model.records import from_json
from statereel.storage import Store, home
from statereel.storage.pruning import TOO_LARGE, Bound
from statereel.tracing import events

_SHORTEST_TURN_SECONDS = 0.05
_BUSY_EVERY_SECONDS = 1
_IDLE_EVERY_SECONDS = 60
_FINISH_SECONDS = 3


class BoundKeeper:
    """Decides when the collector prunes. Without a bound it does nothing."""

    def __init__(self, open_store: Callable[[], Store]) -> None:
        given = os.environ.get(events.BOUND_VARIABLE)
        self._bound = from_json(Bound, given) if given else None
        self._open_store = open_store
        self._last_turn = time.monotonic()
        self._has_stored = self.is_behind = False

    def take_turn(self, stored_for: float) -> None:
        """Prunes a little if that is due. It may take as long as storing just did, so that it keeps up under load."""
        self._has_stored = self._has_stored or stored_for > 0
        every = _BUSY_EVERY_SECONDS if self._has_stored else _IDLE_EVERY_SECONDS
        if self.is_behind or time.monotonic() > self._last_turn + every:
            self._prune(max(stored_for, _SHORTEST_TURN_SECONDS))

    def finish(self) -> None:
        """Prunes once the program has ended, but does not keep its user waiting."""
        deadline = time.monotonic() + _FINISH_SECONDS
        self._prune(_SHORTEST_TURN_SECONDS)
        while self.is_behind and time.monotonic() < deadline:
            self._prune(_SHORTEST_TURN_SECONDS)

    def _prune(self, seconds: float) -> None:
        self._has_stored = self.is_behind = False
        try:
            if self._bound and home().is_dir():  # opening the store would bring a deleted folder back
                pruner = self._open_store().pruner(self._bound)
                self.is_behind = pruner.prune_some(seconds)
                if not self.is_behind and pruner.is_stuck():
                    events.say(TOO_LARGE)
        except Exception as error:  # the recording matters more
            cause = str(error) if isinstance(error, Refused) else f"{type(error).__name__}. Please report this."
            events.say(f"Old recordings could not be deleted: {cause}")
        self._last_turn = time.monotonic()
