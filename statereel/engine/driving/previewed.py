"""What one preview leaves for the next. Each keystroke in the editor asks for one, on the same snapshot."""

from dataclasses import dataclass
from typing import Any

from statereel.codec.encoder import Encoder
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.model.values import Ref
from statereel.store import Store


@dataclass
class Revived:
    snapshot: Snapshot
    without: tuple[str, ...]
    values: dict[str, Any]
    encoder: Encoder
    state: dict[str, Ref]
    """The values as they were encoded when new. A reducer or a router may have changed them in place since."""


class Previewed:
    """Only for previews: its run's table gathers values that are never stored."""

    def __init__(self) -> None:
        self.revived: Revived | None = None
        self._run: Run | None = None
        self._key: object = None

    def load(self, store: Store, id: str) -> Run:
        # Deleting a relative takes values from the store that the table may still hold.
        key = store.folder, id, [other.id for other in store.summaries(tree=store.summary(id).tree)]
        # A run from saved data is fitted to the attached graph, which may be another by now.
        if self._run and key == self._key and not self._run.invocations[0].foreign:
            return store.refresh(self._run)
        self._run, self._key, self.revived = store.load(id), key, None
        return self._run
