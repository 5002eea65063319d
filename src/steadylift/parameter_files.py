"""Reading the book's parameters from a YAML file."""

from collections import Counter
from pathlib import Path
from typing import Any

lazy import yaml

from steadylift.errors import InputError

MAX_FILE_BYTES = 100_000


def read_parameters(path: Path) -> dict[str, Any]:
    """Read a YAML parameter file. Values stay strings, so they are parsed as `-p` values are."""
    root = _read_yaml_root(path)
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold lines of the form `name: value`.")
    pairs = [
        (str(_parse_yaml_node(name_node, path)), _parse_yaml_node(value_node, path))
        for name_node, value_node in root.value
    ]
    # A YAML loader would silently keep the last value of a duplicate key.
    name_counts = Counter(name for name, _ in pairs)
    for name, count in name_counts.items():
        if count > 1:
            raise InputError(f"{path} sets {name} {count} times. Set it once.")
    return dict(pairs)


def _read_yaml_root(path: Path) -> yaml.Node | None:
    """Return the root of the file's node graph, or None if the file has no document."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} exceeds the limit of {MAX_FILE_BYTES:,} bytes for a parameter file."
            )
        with path.open("rb") as file:
            return yaml.compose(file, yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error


def _parse_yaml_node(node: yaml.Node, path: Path) -> str | list[str]:
    """Return a scalar or a flat sequence as strings, and reject any nested structure."""
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    line_number = node.start_mark.line + 1
    raise InputError(
        f"{path}, line {line_number}: a value must be a number, a string or a list of them."
    )
