"""What the launch file decides, as plain functions. It runs under the system's Python, which has
PyYAML and may not have kanedge.

ROS ranks parameters by the section that they are in, and not by where they came from, so a file's
`field_inspect:` would beat a launch argument. The file's sections and the arguments are therefore
merged here into one section. Values keep their spelling, because ROS and PyYAML type them apart.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kanedge_ros.spelling import misspelling

NODE = "field_inspect"
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_SECTION = "ros__parameters"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_WILDCARDS = {"*": "/[^/]+", "**": "(/[^/]+)*"}
_TEXT, _MAP = "tag:yaml.org,2002:str", "tag:yaml.org,2002:map"

Values = dict[str, yaml.Node]


@dataclass(frozen=True)
class Plan:
    namespace: str
    name: str
    parameters: str
    """The text of the one parameter file that the node is given."""
    environment: dict[str, str]

    @property
    def remappings(self) -> list[tuple[str, str]]:
        """For RViz, whose layout names the topics of a node with no namespace."""
        node = f"{self.namespace.rstrip('/')}/{self.name}"
        return [(f"/{NODE}/{topic}", f"{node}/{topic}") for topic in ("overlay", "mask")]


def defaults(config: Path) -> dict[str, Any]:
    """Every parameter that is also a launch argument."""
    stored = yaml.safe_load((config / f"{NODE}.yaml").read_bytes())
    return stored["/**"][_SECTION] | {"use_sim_time": False}


def namespace_of(given: str, pushed: str = "") -> str:
    """`pushed` is from a launch file that includes ours.

    Such a file often pushes its own `namespace` argument, which ours then inherits too.
    """
    own, outer = given.strip("/"), pushed.rstrip("/")
    if own and not re.fullmatch(f"{_NAME}(/{_NAME})*", own):
        raise ValueError(f"namespace: '{given}' must be names of letters, digits and _, between /")
    if given.startswith("/"):
        return f"/{own}"
    return (outer if not own or outer.endswith(f"/{own}") else f"{outer}/{own}") or "/"


def _leaves(node: yaml.Node, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _leaves(value, (*path, str(key.value)))
    else:
        yield path, node


def _sections(content: bytes) -> dict[str, Values]:
    """By their nodes' names, which start with a slash and may hold wildcards."""
    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)):
        raise ValueError("ROS takes no YAML aliases. To share settings, put them under /**:")
    sections: dict[str, Values] = {}
    for path, value in _leaves(yaml.compose(content)):
        if _SECTION not in path[1:]:
            raise ValueError(f"it must start with /**: or {NODE}:, and then {_SECTION}:")
        at = path.index(_SECTION)
        section = sections.setdefault("/" + "/".join(part.strip("/") for part in path[:at]), {})
        if name := ".".join(path[at + 1 :]):
            section[name] = value
    return sections


def _matches(pattern: str, node: str) -> bool:
    parts = (_WILDCARDS.get(part, f"/{re.escape(part)}") for part in pattern.split("/")[1:])
    return bool(re.fullmatch("".join(parts), node))


def _sections_for(patterns: list[str], namespace: str, name: str) -> list[str]:
    """The most general first. A name with no namespace is for that node in any namespace.

    A renamed node that has no section of its own takes that of `field_inspect`.
    """

    def naming(node: str) -> list[str]:
        full, short = f"{namespace.rstrip('/')}/{node}", f"/{node}"
        found = [p for p in patterns if p.endswith(short) and (p == short or _matches(p, full))]
        return sorted(found, key=lambda pattern: (pattern == full, pattern != short))

    full = f"{namespace.rstrip('/')}/{name}"
    general = [p for p in patterns if p.endswith("*") and _matches(p, full)]
    return sorted(general, key=lambda p: len(p.strip("/*"))) + (naming(name) or naming(NODE))


def file_values(path: Path, namespace: str, name: str) -> Values:
    """launch would go on without a file that is missing, or is for another node."""
    try:
        sections = _sections(path.read_bytes())
        if not (chosen := _sections_for([*sections], namespace, name)):
            raise ValueError(
                f"it has nothing for {name} in the namespace {namespace}, only for "
                f"{', '.join(sections) or 'no node'}. Start it with /**: or {name}:"
            )
        values = {key: value for pattern in chosen for key, value in sections[pattern].items()}
        if empty := [key for key, value in values.items() if value.value == "" and not value.style]:
            raise ValueError(f'{empty[0]} has no value. Write an empty one as ""')
    except OSError as error:
        raise ValueError(f"params_file: {path}: {error.strerror}") from None
    except yaml.YAMLError as error:  # Its text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        cause = (
            f"line {mark.line + 1} is not YAML. Indent with spaces" if mark else "it is not UTF-8"
        )
        raise ValueError(f"params_file: {path}: {cause}") from None
    except ValueError as error:
        raise ValueError(f"params_file: {path}: {error}") from None
    return values


def _plain(text: str) -> yaml.ScalarNode:
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    return yaml.ScalarNode(tag, text)


def argument_values(arguments: Mapping[str, str], known: Mapping[str, Any]) -> Values:
    """Text is quoted, or ROS would read 008 as a number. A camera's own are CAMERA.NAME."""
    if slip := misspelling([name for name in arguments if "." not in name], known):
        raise ValueError(slip)
    return {
        name: yaml.ScalarNode(_TEXT, text, style='"')
        if isinstance(known.get(name.rpartition(".")[2], ""), str)
        else _plain(text)
        for name, text in arguments.items()
        if name in known or "." in name
    }


def parameter_file(values: Values) -> str:
    def mapping(items: Values) -> yaml.MappingNode:
        return yaml.MappingNode(_MAP, [(_plain(key), value) for key, value in items.items()])

    document = mapping({"/**": mapping({_SECTION: mapping(values)})})
    return yaml.serialize(document, allow_unicode=True, width=1 << 30)


def plan(
    configurations: Mapping[str, object], environment: Mapping[str, str], config: Path
) -> Plan:
    """From launch's configurations: our arguments, and whatever an including file has set."""
    given = {name: text for name, text in configurations.items() if text and isinstance(text, str)}
    namespace = namespace_of(given.get("namespace", ""), given.get("ros_namespace", ""))
    if not re.fullmatch(_NAME, name := given.get("name", NODE)):
        raise ValueError(
            f"name: '{name}' must be of letters, digits and _, and not start with a digit"
        )
    path = Path(given.get("params_file", config / f"{NODE}.yaml")).expanduser()
    values = file_values(path, namespace, name) | argument_values(given, defaults(config))
    has_profile = any(map(environment.get, PROFILE_VARIABLES))
    profile = {} if has_profile else {PROFILE_VARIABLES[0]: str(config / "large_frames.xml")}
    return Plan(namespace, name, parameter_file(values or {"enabled": _plain("true")}), profile)
