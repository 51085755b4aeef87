"""Copies values into a new table, less what has to go. Each is made from its cleaned base, to save work."""

from typing import Any

from statereel.export.bodies import without_body
from statereel.export.contents import EarlierDicts, is_vector
from statereel.export.hiding import Hider
from statereel.export.masking import MASK
from statereel.export.versions import Endings
from statereel.model.appends import as_append
from statereel.model.jsontext import dumps
from statereel.model.messages import calls_of
from statereel.model.patches import patch_list
from statereel.model.values import EMPTY_LIST, Node, Part, Ref, Values

REDACTED = {"$type": "redacted", "repr": "left out of this export"}
_MOST_BASES = 8  # to look through, since the nearest may be in no export
_FIXED_IN_A_MESSAGE = ("type", "status", "usage_metadata")


class Cleaner:
    """No node is carried over as it is stored, so nothing gets into the new table as a base of something else."""

    def __init__(self, old: Values, hider: Hider, fields: set[str], whole: set[Ref], binary: set[Ref]) -> None:
        """What stands under one of `fields` goes altogether, as does each of `whole`.

        `binary` are HTTP messages that lose their body, since a file or an archive cannot be searched.
        """
        self.old, self.new = old, Values()
        self.gone = self.new.add_leaf(Node("object", dumps(REDACTED), "redacted"))
        self.altered: set[Ref] = set()
        self._hider, self._fields, self._whole, self._binary = hider, fields, whole, binary
        messages = (old.view(ref) for ref in whole if old.kind(ref) == "message")
        self._calls = {dumps(call) for message in messages for call in calls_of(message)}
        self._passwords = {"=" + dumps(word): word for word in hider.words}
        self._done: dict[Ref, Ref] = {}
        self._dicts = EarlierDicts(old)
        self._endings = Endings(old, 2 * hider.reach)

    def ref(self, ref: Ref, key: str | None = None) -> Ref:
        if key in self._fields:
            return self.gone
        if ref in self._whole:
            self.altered.add(ref)
            return self.gone
        if ref in self._passwords and self._hider.is_password(self._passwords[ref], key):
            self.altered.add(ref)
            return self.new.add_json(MASK)
        if ref in self._binary:
            return self.new.add_json(self.data(without_body(self.old.view(ref))))
        if ref not in self._done:
            kind = self.old.kind(ref)
            if kind == "list":
                self._done[ref] = self._list(ref)
            elif kind == "dict":
                self._done[ref] = self._dict(ref)
            else:
                self._done[ref] = self._longer(ref) or self._leaf(ref)
        return self._done[ref]

    def _list(self, ref: Ref) -> Ref:
        old, new = self.old, self.new
        if ref == EMPTY_LIST:
            return ref
        base, _, parts = old.parsed(ref)
        if base not in self._done:
            return new.add_list([self.ref(item) for item in old.items(ref)], self._like(ref), old.type(ref))
        cleaned: list[Part] = [self.ref(part) if isinstance(part, str) else part for part in parts]
        items = list(new.items(self._done[base]))
        patch_list(items, cleaned)
        return new.add_list(items, self._done[base], old.type(ref))

    def _dict(self, ref: Ref) -> Ref:
        old, new = self.old, self.new
        earlier, keeps_keys, entries = self._dicts.changes(ref)
        bases = new.parsed(self._done[earlier])[:2] if earlier else [EMPTY_LIST, EMPTY_LIST]
        keys, values = (list(new.items(base)) if keeps_keys else [] for base in bases)
        taken: set[Ref] | None = None
        for at, key, item in entries:
            if key in self._fields:
                self.altered.add(ref)
            if at < len(values):
                values[at] = self.ref(item, key)
                continue
            taken = set(keys) if taken is None else taken
            name = self._hider.text(key)
            if new.add_json(name) in taken:
                name = _numbered(name, at)
            if name != key:
                self.altered.add(ref)
            keys.append(new.add_json(name))
            taken.add(keys[-1])
            values.append(self.ref(item, key))
        if keeps_keys and earlier in self.altered:
            self.altered.add(ref)
        self._dicts.add(ref)
        return new.add_dict(
            new.add_list(keys, bases[0]), new.add_list(values, bases[1]), old.type(ref), old.module(ref)
        )

    def _longer(self, ref: Ref) -> Ref | None:
        """For a string that grew at its end, unless that changes what is hidden of the earlier part."""
        append = as_append(self.old, ref)
        if append is None or append[0] not in self._done:
            return None
        base, tail = append
        addition = self._hider.addition(self._endings.before(ref, base, tail), tail)
        if addition is None:
            return None
        if addition != tail or base in self.altered:
            self.altered.add(ref)
        cleaned = self._done[base]
        if cleaned[0] == "=":
            return self.new.add_json(self.new.view(cleaned) + addition)
        return self.new.add_longer(cleaned, addition) if addition else cleaned

    def _leaf(self, ref: Ref) -> Ref:
        old, kind, value = self.old, self.old.kind(ref), self.old.view(ref)
        if kind == "message":  # its own keys stay, even if a field has the same name
            made = {key: part if key in _FIXED_IN_A_MESSAGE else self.data(part) for key, part in value.items()}
        else:
            made = self.data(value)
        text = old.text(ref)
        if made != value:
            self.altered.add(ref)
            text = dumps(made)
        return self.new.add_leaf(Node(kind, text, old.type(ref)), like=self._like(ref))

    def _like(self, ref: Ref) -> Ref | None:
        """The cleaned form of a value that this one is stored as a patch of."""
        old = self.old
        for _ in range(_MOST_BASES):
            if ref[0] == "=":
                return None
            base = old.parsed(ref)[0] if old.kind(ref) == "list" else old.nodes[ref].base
            if not base or base in self._done:
                return self._done.get(base or "")
            ref = base
        return None

    def data(self, value: Any, key: str | None = None) -> Any:
        if key in self._fields:
            return REDACTED
        if isinstance(value, dict):
            if self._calls and value.get("type") == "tool_call" and dumps(value) in self._calls:
                return REDACTED
            made: dict[str, Any] = {}
            for name, part in value.items():
                cleaned = self._hider.text(name)
                made[_numbered(cleaned, len(made)) if cleaned in made else cleaned] = self.data(part, name)
            return made
        if isinstance(value, list):
            return self._hider.vector(value) if is_vector(value) else [self.data(part, key) for part in value]
        return self._hider.scalar(value, key)


def _numbered(key: str, position: int) -> str:
    """Keys that come out the same are numbered, so that no entry is lost."""
    return f"{key} {position + 1}"
