"""An instance of a class that is not at hand: its name and its fields, as stored data gave them."""

from functools import lru_cache
from typing import Any


class Foreign:
    """Stands in for an instance of a class that is not loaded. It has that class's name, and its fields in `data`."""

    def __init__(self, data: Any) -> None:
        self.data = data

    @property
    def is_secret(self) -> bool:
        return "Secret" in type(self).__name__ and not hasattr(self, "model_dump")

    def __repr__(self) -> str:
        if self.is_secret:
            return "**********"
        by_name = hasattr(self, "model_dump") and isinstance(self.data, dict)
        inside = ", ".join(f"{key}={value!r}" for key, value in self.data.items()) if by_name else repr(self.data)
        return f"{type(self).__name__}({inside})"


@lru_cache(maxsize=256)
def _stand_in_class(module: str, name: str, by_keyword: bool) -> type[Foreign]:
    # LangGraph's serializer picks its form by these method names and writes the class's module and name.
    # So a stand-in is stored as the real instance was, and a graph that has the class gets one back.
    method = "model_dump" if by_keyword else "get_secret_value"
    return type(name.replace("\0", ""), (Foreign,), {"__module__": module, method: lambda self: self.data})


def foreign(module: str, name: str, data: Any, by_keyword: bool = True) -> Foreign:
    """Returns a stand-in for `module.name(**data)`, or for `module.name(data)` if not `by_keyword`."""
    return _stand_in_class(module, name, by_keyword and isinstance(data, dict))(data)
