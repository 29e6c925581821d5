"""Read and write ROS 2 parameter files without ROS, giving them the meaning that rcl gives them."""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from dbow_loop.config import PARAMETERS, Config, Value
from dbow_loop.errors import ConfigError

NODE_NAME = "dbow_loop"
MAX_FILE_BYTES = 2**20

_SECTION_KEY = "ros__parameters"
_MAX_DEPTH = 32
_MAX_KEYS = 512  # characters of all the keys that lead to one value
_MAX_SEARCH = 250_000  # candidate nodes times the file's name parts and values
_NAME_PART = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|\*\*?")
_ROS_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")

# rcl types a plain scalar with C's strtoll and strtod, not by YAML's rules: 1e3 is a number, 1_000 is text.
_TRUE = {"Y", "y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
_FALSE = {"N", "n", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
_NUMBERS: dict[str, Any] = {
    r"[-+]?0[0-7]{0,21}": lambda text: int(text, 8),
    r"[-+]?([1-9]\d{0,17}|0[xX][\da-fA-F]{1,15})": lambda text: int(text, 0),
    r"(?i)[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)": float,
    r"(?i)[-+]?0x[\da-f]{1,15}(\.[\da-f]*)?(p[-+]?\d{1,2})?": float.fromhex,
    r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)": lambda text: float(text.replace(".", "")),
}

Values = dict[str, Any]


def load_config(
    path: str | Path | None = None, overrides: Iterable[str] = (), node: str | None = None
) -> Config:
    """Return the defaults, changed by the file at `path` and then by `name:=value` overrides."""
    config = Config()
    if path is not None:
        values = read_parameters(path, node)
        try:
            config = config.updated(values)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
    return config.updated(without_ros_parameters(dict(map(parse_override, overrides))))


def read_parameters(path: str | Path, node: str | None = None) -> Values:
    """Return what a file sets for a node, unchecked. A file that sets nothing for it is an error.

    `node` is a full name such as /robot/dbow_loop. Without it, the file tells the namespace.
    """
    with _sections_of(path) as sections:
        name = "/" + node.lstrip("/") if node else _addressed_node(sections)
        values = _values_for(name, sections)
        if not values:
            found = f"; it has sections for {', '.join(sections)}" if sections else ""
            raise ConfigError(f"the file sets no parameter of the node {name}{found}")
    return values


def check_files_apply(paths: Iterable[str], node: str) -> None:
    """Refuse a file that ROS would silently ignore, because its sections are for another name or namespace.

    A file with use_sim_time alone is fine, as is another node's file beside this one's: launch passes both.
    """
    idle: dict[str, Values] = {}
    is_configured = False
    for path in paths:
        with _sections_of(path) as sections:
            values = without_ros_parameters(dict(ChainMap(*sections.values())))
            if _values_for(node, sections):
                is_configured = True
            elif values or not sections:
                idle[path] = values
    for path, values in idle.items():
        if not is_configured or values.keys() & PARAMETERS:
            read_parameters(path, node)  # which says what is wrong with it


def parse_override(text: str) -> tuple[str, Any]:
    """Split `name:=value`, typing the value as `--ros-args -p` does."""
    name, separator, value = text.partition(":=")
    if not (name.strip() and separator and value.strip()):
        raise ConfigError(f"write a parameter as name:=value, not {text!r}")
    try:
        leaves = list(_leaves(value.encode(errors="surrogateescape")))
    except ConfigError:
        leaves = []
    if len(leaves) != 1 or leaves[0][0]:
        raise ConfigError(f"the value in {text!r} is not one YAML value; put it in quotes")
    return name.strip(), leaves[0][1]


def without_ros_parameters(values: Values) -> Values:
    """Drop the parameters that every ROS node has, such as use_sim_time."""
    return {name: value for name, value in values.items() if name.split(".")[0] not in _ROS_PARAMETERS}


def format_config(config: Config) -> str:
    """Return a commented parameter file that applies to the node under any name."""
    entries = (
        f"    # {PARAMETERS[name].help}\n    {name}: {format_value(value)}\n"
        for name, value in asdict(config).items()
    )
    return f"/**:\n  {_SECTION_KEY}:\n" + "\n".join(entries)


def write_config(config: Config, path: str | Path) -> None:
    Path(path).write_text(format_config(config), encoding="utf-8")


def format_value(value: Value) -> str:
    """Spell a value so that rcl and YAML libraries agree on its type."""
    style = '"' if isinstance(value, str) else None
    return yaml.safe_dump(value, default_style=style, allow_unicode=True, width=2**30).split("\n")[0]


@contextmanager
def _sections_of(path: str | Path) -> Iterator[dict[str, Values]]:
    """A file's sections. Errors in reading or using them name the file."""
    with Path(path).open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"a parameter file may have {MAX_FILE_BYTES >> 20} MiB at most")
        yield _sections(content)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _sections(content: bytes) -> dict[str, Values]:
    """Group the file's parameters by node pattern, in order of first appearance."""
    sections: dict[str, Values] = {}
    for keys, value, line in _leaves(content):
        if _SECTION_KEY not in keys[1:-1]:
            if _SECTION_KEY in keys[1:] and value is None:
                raise ConfigError(f"line {line}: nothing is indented under {_SECTION_KEY}")
            raise ConfigError(
                f"line {line}: {'.'.join(keys) or 'a value'} must stand under a node's name (or /**) "
                f"and then {_SECTION_KEY}, with two underscores"
            )
        split = keys.index(_SECTION_KEY, 1)
        pattern = "/".join(
            [*(namespace.removesuffix("/") for namespace in keys[: split - 1]), keys[split - 1]]
        )
        if not all(_NAME_PART.fullmatch(part) for part in _parts(pattern)):
            raise ConfigError(f"line {line}: ROS does not accept {pattern} as a node's name")
        name = ".".join(keys[split + 1 :])
        if value is None:
            raise ConfigError(f'line {line}: {name} has no value; write "" for empty text')
        sections.setdefault(pattern, {})[name] = value
    return sections


def _leaves(content: bytes) -> Iterator[tuple[list[str], Any, int]]:
    """Yield each value of a YAML text with the keys that lead to it and its line."""
    keys: list[Any] = []  # one per open mapping; None while it waits for a key
    items: list[Any] | None = None
    for event in _events(content):
        line = event.start_mark.line + 1
        waits_for_key = bool(keys) and keys[-1] is None
        if isinstance(event, yaml.AliasEvent):
            raise ConfigError(f"line {line}: ROS does not accept YAML aliases")
        if isinstance(event, yaml.CollectionStartEvent):
            if waits_for_key or items is not None or len(keys) > _MAX_DEPTH:
                raise ConfigError(f"line {line}: ROS does not accept this nesting")
            if isinstance(event, yaml.MappingStartEvent):
                keys.append(None)
            else:
                items = []
            continue
        if isinstance(event, yaml.MappingEndEvent):
            keys.pop()
        elif isinstance(event, yaml.SequenceEndEvent):
            yield list(keys), items, line
            items = None
        elif not isinstance(event, yaml.ScalarEvent):
            continue
        elif waits_for_key:
            keys[-1] = event.value
            if sum(map(len, keys)) > _MAX_KEYS:
                raise ConfigError(f"line {line}: the name has over {_MAX_KEYS} characters")
            continue
        elif items is not None:
            items.append(_typed(event))
            continue
        else:
            yield list(keys), _typed(event), line
        if keys:
            keys[-1] = None


def _events(content: bytes) -> Iterator[Any]:
    try:
        yield from yaml.parse(content, yaml.CBaseLoader)  # libyaml, as in rcl
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ConfigError("the file is not UTF-8 text") from None


def _typed(scalar: yaml.ScalarEvent) -> Value | None:
    text = scalar.value
    if scalar.style in ("'", '"') or scalar.tag == "tag:yaml.org,2002:str":
        return text
    if text in _TRUE or text in _FALSE:
        return text in _TRUE
    for pattern, convert in _NUMBERS.items():
        if re.fullmatch(pattern, text, re.ASCII):
            return convert(text)
    return text or None


def _addressed_node(sections: dict[str, Values]) -> str:
    """Return the full name that the file's author gave the node."""
    named = [pattern for pattern in sections if _parts(pattern)[-1] == NODE_NAME]
    wildcards = [
        pattern.rstrip("*") + NODE_NAME
        for pattern, values in sections.items()
        if pattern.endswith("*") and PARAMETERS.keys() & values.keys()
    ]
    names = {
        "".join(f"/{part}" for part in _parts(pattern) if part != "**").replace("*", "any")
        for pattern in named + wildcards
    }
    sections = {key: each for key, each in sections.items() if _parts(key)[-1] in (NODE_NAME, "*", "**")}
    if len(names) * sum(len(_parts(key)) + len(each) for key, each in sections.items()) > _MAX_SEARCH:
        raise ConfigError("the file sets up too many nodes to compare them; choose one with --node")
    applying = {name: {pattern for pattern in sections if _matches(pattern, name)} for name in names}
    # Sections for every namespace next to sections for one are a single node's.
    widest = sorted(name for name in names if not any(applying[name] < other for other in applying.values()))
    if any(_values_for(name, sections) != _values_for(widest[0], sections) for name in widest):
        raise ConfigError(f"the file sets up {' and '.join(widest)} differently; choose one with --node")
    return widest[0] if widest else f"/{NODE_NAME}"


def _values_for(node: str, sections: dict[str, Values]) -> Values:
    values: Values = {}
    for pattern, section in sections.items():
        if _matches(pattern, node):
            values |= section
    return without_ros_parameters(values)


def _matches(pattern: str, node: str) -> bool:
    """`*` stands for one name and `**` for any number. A regular expression could backtrack for years."""
    fitting, everywhere = _positions(node), (2 << len(_parts(node))) - 1
    reached = 1  # bit n: the pattern so far fits the node's first n names
    for part in _parts(pattern):
        if part == "**":
            reached = (reached | -reached) & everywhere  # the lowest bit, and all above it
        else:
            reached = (reached & (everywhere >> 1 if part == "*" else fitting.get(part, 0))) << 1
    return reached > everywhere >> 1


@lru_cache(maxsize=8)
def _positions(node: str) -> dict[str, int]:
    """For each of a node's names, a bit for each place at which it stands."""
    names = _parts(node)
    return {name: sum(1 << at for at, each in enumerate(names) if each == name) for name in set(names)}


def _parts(pattern: str) -> list[str]:
    return pattern.removeprefix("/").split("/")
