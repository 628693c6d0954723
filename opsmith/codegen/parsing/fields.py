"""Checks a YAML mapping against the table of keys, and hands out the values that have the right form."""

from __future__ import annotations

from opsmith.codegen.findings import nearest
from opsmith.codegen.parsing.keys import KEYS_IN, Key, Kind, Section
from opsmith.codegen.parsing.nodes import Mapping, Node, Scalar, Sequence, describe
from opsmith.codegen.parsing.syntax import Reporter
from opsmith.codegen.specs import Location, Name

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_REQUIRED = {section: [key.name for key in keys.values() if key.required] for section, keys in KEYS_IN.items()}
_NEIGHBOURS = (Section.FORWARD, Section.BACKWARD, Section.KERNEL, Section.INFER_META, Section.DATA_TRANSFORM)


class Fields:
    """The values of one mapping, by key. A value with a mistake in its form is reported and left out."""

    def __init__(self, node: Mapping, section: Section, report: Reporter, at: Location | None = None) -> None:
        self.texts: dict[str, Scalar] = {}
        self.flags: dict[str, bool] = {}
        self.names: dict[str, list[Name]] = {}
        self.lists: dict[str, list[Scalar]] = {}
        self.text_maps: dict[str, list[tuple[Name, Scalar]]] = {}
        self.sections: dict[str, Fields] = {}
        self.section_maps: dict[str, list[tuple[Name, Fields]]] = {}
        self.raw: dict[str, Node] = {}  # the values that may have any form
        self.written: dict[str, Location] = {}  # every key that is there, or that a misspelt one stands for
        self._report = report

        keys = KEYS_IN[section]
        unknown = []
        for name, value in self._pairs(node):
            if key := keys.get(name.value):
                self.written[key.name] = name.location
                self._read(key, name.location, value)
            else:
                unknown.append(name)
        for name in unknown:
            self._unknown(name, section)
        for required in _REQUIRED[section]:
            if required not in self.written:
                report.error(at or node.location, f"{section.value} needs the key '{required}'")

    def name(self, key: str) -> Name | None:
        scalar = self.texts.get(key)
        return scalar.name() if scalar else None

    def _pairs(self, node: Mapping) -> list[tuple[Scalar, Node]]:
        pairs: dict[str, tuple[Scalar, Node]] = {}
        for key, value in node.pairs:
            if not isinstance(key, Scalar):
                self._report.error(key.location, f"a key must be a name, not {describe(key)}")
            elif key.value in pairs:
                first = pairs[key.value][0].location.line
                self._report.error(key.location, f"the key '{key.value}' is repeated; see line {first}")
            else:
                pairs[key.value] = (key, value)
        return list(pairs.values())

    def _unknown(self, name: Scalar, section: Section) -> None:
        message = f"unknown key '{name.value}' in {section.value}"
        meant = nearest(name.value, KEYS_IN[section])
        homes = [other.value for other in _NEIGHBOURS if name.value in KEYS_IN[other]]
        if homes and section in _NEIGHBOURS:
            message += f"; it belongs in {' or '.join(homes)}"
        elif meant:
            self.written.setdefault(meant, name.location)
        self._report.suggest(name.location, message, meant)

    def _read(self, key: Key, at: Location, node: Node) -> None:
        kind, name = key.kind, key.name
        if kind is Kind.ANY:
            self.raw[name] = node
        elif isinstance(node, Scalar):
            if kind is Kind.TEXT and not node.is_null and node.value.strip():
                self.texts[name] = node
            elif kind is Kind.TEXT_OR_EMPTY:
                self.texts[name] = Scalar("", at, True) if node.is_null else node
            elif kind is Kind.NAMES and not node.is_null:
                self.names[name] = self._split(name, node)
            elif kind is Kind.SIGNATURES and not node.is_null:
                self.lists[name] = [node]
            elif kind is Kind.BOOL and node.value.strip().lower() in _FLAGS:
                self.flags[name] = _FLAGS[node.value.strip().lower()]
            else:
                self._wrong(key, at if node.is_null else node.location, node)
        elif isinstance(node, Sequence):
            if kind in (Kind.LIST, Kind.SIGNATURES):
                self.lists[name] = [text for item in node.items if (text := self._text(name, item))]
            elif kind is Kind.NAMES:
                items = [text for item in node.items if (text := self._text(name, item))]
                self.names[name] = [part for item in items for part in self._split(name, item)]
            elif kind is Kind.SECTION_LIST:
                for item in node.items:
                    self._nested(key, item.location, item)
            else:
                self._wrong(key, node.location, node)
        elif isinstance(node, Mapping):
            self._read_mapping(key, at, node)

    def _read_mapping(self, key: Key, at: Location, node: Mapping) -> None:
        if key.kind is Kind.SECTION and key.section:
            self.sections[key.name] = Fields(node, key.section, self._report, at)
        elif key.kind is Kind.TEXT_MAP:
            self.text_maps[key.name] = [
                (name.name(), text)
                for name, value in self._pairs(node)
                if (text := self._text(f"{key.name}.{name.value}", value))
            ]
        elif key.kind is Kind.SECTION_MAP:
            self.section_maps[key.name] = [
                (name.name(), fields)
                for name, value in self._pairs(node)
                if (fields := self._nested(key, name.location, value))
            ]
        else:
            self._wrong(key, at, node)

    def _nested(self, key: Key, at: Location, node: Node) -> Fields | None:
        if isinstance(node, Mapping) and key.section:
            return Fields(node, key.section, self._report, at)
        self._report.error(at, f"each item of '{key.name}' must be a mapping, not {describe(node)}")
        return None

    def _wrong(self, key: Key, at: Location, node: Node) -> None:
        message = f"'{key.name}' must be {key.kind.value}, not {describe(node)}"
        if key.kind is Kind.SECTION and key.section:
            message += f"; indent its keys ({', '.join(KEYS_IN[key.section])}) below it"
        elif key.kind in (Kind.TEXT, Kind.TEXT_OR_EMPTY) and not isinstance(node, Scalar):
            message += "; quote text that starts with a bracket or holds ': '"
        self._report.error(at, message)

    def _text(self, key: str, node: Node) -> Scalar | None:
        if isinstance(node, Scalar) and node.value.strip():
            return node
        self._report.error(node.location, f"expected a name in '{key}', found {describe(node)}")
        return None

    def _split(self, key: str, scalar: Scalar) -> list[Name]:
        names = []
        start = 0
        for part in scalar.value.split(","):
            name = scalar.name(start, start + len(part))
            if name.text:
                names.append(name)
            elif "," in scalar.value:
                self._report.warning(scalar.locate(max(start - 1, 0)), f"a stray comma in '{key}'")
            start += len(part) + 1
        return names
