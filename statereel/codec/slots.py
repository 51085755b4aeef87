"""The last value seen in each place, which the next one there is likely to resemble."""

from typing import Any

from statereel.codec.encoded import Encoded

_MOST_NAMES = 512
_MOST_PLACES = 64  # for one name: parallel subgraphs each have their own
_FEW_ITEMS = 8


class Slots:
    def __init__(self) -> None:
        self._by_name: dict[str, dict[tuple[str, str], Encoded]] = {}

    def own(self, name: str, ns: str, role: str) -> Encoded | None:
        return self._by_name[name].get((ns, role)) if name in self._by_name else None

    def like(self, value: Any, name: str, ns: str, role: str) -> Encoded | None:
        """Its own place's last value, unless another place of that name has more of it.

        So a whole list that a node returns, or that a subgraph is given, builds on the field's.
        """
        places = self._by_name.get(name)
        if not places:
            return None
        own = places.get((ns, role))
        if type(value) in (list, dict) and len(value) > _FEW_ITEMS:
            first = next(iter(value.values() if type(value) is dict else value))
            for other in (own, *reversed(places.values())):
                if other and other.row and len(other.row.items) > _FEW_ITEMS and other.row.items[0] is first:
                    return other
        return own or next(reversed(places.values()))

    def keep(self, encoded: Encoded, name: str, ns: str, role: str) -> None:
        places = self._by_name.get(name, {})
        _renew(places, (ns, role), encoded, _MOST_PLACES)
        _renew(self._by_name, name, places, _MOST_NAMES)

    def forget(self, ns: str) -> None:
        """The newest value of each name stays: the graph around the subgraph is about to get it."""
        for places in self._by_name.values():
            for place in list(places)[:-1]:
                if place[0] == ns:
                    del places[place]
            if (newest := next(reversed(places)))[0] == ns:
                places["", "from a subgraph"] = places.pop(newest)


def _renew(entries: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > most:
        del entries[next(iter(entries))]
