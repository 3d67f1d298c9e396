"""A quantization config that notes which keys were asked for, so that the others are noticed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple


class Source(NamedTuple):
    """A JSON object, the file that holds it, and the keys that lead to it."""

    file: str
    values: dict[str, Any]
    path: str = ""

    def cite(self, key: str) -> str:
        return f"'{self.path}{key}' in {self.file}"


def _is_set(value: Any) -> bool:
    """Makers write null or an empty collection for a feature that is off."""
    return value not in (None, [], {})


def _folded(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class Settings:
    """The settings as one weight sees them.

    Makers state a setting in several files and under several names. All of those must agree.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._overrides: Sequence[Source] = ()
        self._sections: list[Settings] = []
        self._known: set[str] = set()
        self._knows_all = False

    def _stated(self, keys: Sequence[str]) -> list[tuple[Source, str]]:
        for sources in self._overrides, self._sources:
            if found := [(s, key) for s in sources for key in keys if _is_set(s.values.get(key))]:
                return found
        return []

    def __contains__(self, key: str) -> bool:
        return bool(self._stated([key]))

    def __iter__(self) -> Iterator[str]:
        return iter({key: None for source in self._sources for key in source.values})

    def cite(self, key: str) -> str:
        return self._stated([key])[0][0].cite(key)

    def get(self, *names: str, default: Any = None) -> Any:
        """The value of a setting that has any of these names. Text comes in lower case."""
        self._known.update(names)
        stated = [(source.cite(key), source.values[key]) for source, key in self._stated(names)]
        for place, value in stated[1:]:
            if _folded(value) != _folded(stated[0][1]):
                raise ValueError(
                    f"its settings disagree: {stated[0][0]} is {stated[0][1]!r}, "
                    f"but {place} is {value!r}"
                )
        return _folded(stated[0][1]) if stated else default

    def need(self, *names: str) -> Any:
        if (value := self.get(*names)) is None:
            raise ValueError(f"the quantization_config lacks '{names[0]}'")
        return value

    def choice(self, *names: str, among: Iterable[Any], default: Any = None) -> Any:
        value, supported = self.get(*names, default=default), list(among)
        if value not in supported:
            name = next((name for name in names if name in self), names[0])
            choices = " or ".join(map(repr, supported))
            raise ValueError(f"its scheme has {name} = {value!r}, and rocq reads {choices}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        """The text "false" would pass for true."""
        return bool(self.choice(name, among=(True, False), default=default))

    def ignore(self, *keys: str) -> None:
        """Declares that these keys, and all under them, do not bear on the weight's values."""
        self._known.update(keys)

    def _section(self, sources: list[Source]) -> "Settings":
        for source in sources:
            if not isinstance(source.values, dict):
                raise TypeError(f"'{source.path[:-1]}' in {source.file} is not a JSON object")
        self._sections.append(Settings(sources))
        return self._sections[-1]

    def section(self, key: str) -> "Settings":
        """The object under a key, which is empty if there is none. Its keys count too."""
        self._known.add(key)
        stated = self._stated([key])
        return self._section([Source(s.file, s.values[key], f"{s.path}{key}.") for s, _ in stated])

    def table(self, key: str) -> "Settings":
        """A section whose keys name layers or groups. Only the entries that are opened count."""
        table = self.section(key)
        table._knows_all = True
        return table

    def sections(self, key: str) -> list["Settings"]:
        """The objects in the list under a key. One object stands for a list of one."""
        if not isinstance(entries := self.get(key, default=[]), list):
            return [self.section(key)]
        return [
            self._section([Source(s.file, entry, f"{s.path}{key}.{index}.")])
            for s, _ in self._stated([key])[:1]
            for index, entry in enumerate(entries)
        ]

    def override(self, section: "Settings") -> None:
        """Lets the keys of a section stand in for these settings' own."""
        self._overrides, section._known = section._sources, self._known

    def unexplained(self) -> list[str]:
        """Where each key stands that nobody asked for."""
        own = [
            source.cite(key)
            for source in (() if self._knows_all else self._sources)
            for key, value in source.values.items()
            if key not in self._known and _is_set(value)
        ]
        return own + [place for section in self._sections for place in section.unexplained()]
