"""Finds the user's Compose files, and the line in them that a setting comes from."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from .. import arguments
from ..errors import UsageError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
USUAL_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")


def files_at(path: Paths) -> list[Path]:
    """A list stands for exactly those files. A folder, or a file of a usual name, gets its override file too."""
    one = isinstance(path, str | os.PathLike)
    given = [path] if one else path
    if not isinstance(given, Sequence) or not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise arguments.refuse("path", path, "a Compose file, its folder, or a list of files")
    files = [Path(each).absolute() for each in given]  # type: ignore[arg-type]
    if one and files[0].is_dir():
        files = [
            next((files[0] / name for name in USUAL_NAMES if (files[0] / name).is_file()), files[0] / "compose.yml")
        ]
    if missing := [file for file in files if not file.is_file()]:
        raise UsageError(f"there is no Compose file {missing[0]}")
    if one and files[0].name in USUAL_NAMES:
        overrides = (files[0].with_suffix(f".override{suffix}") for suffix in (files[0].suffix, ".yaml", ".yml"))
        files += [file for file in overrides if file.is_file()][:1]
    return files


def place_of(files: Sequence[Path], keys: Sequence[str], text: str = "") -> str:
    """Returns "FILE:LINE" for a setting. `text` picks one of its items.

    A service may have the setting from another that it extends, so any service that has it is the second choice.
    """
    trees = dict(_with_included(files[::-1], set()))
    inherited = [("services", "*", *keys[2:])] if keys[0] == "services" else []
    for wanted in (keys, *inherited, keys[:2]):
        found = [(file, *each) for file, tree in trees.items() for each in _find(tree, tree, wanted)]
        items = [(file, item) for file, _, value in found for item in _scalars(value) if text and text in item.value]
        for file, node in (*items, *((file, key) for file, key, _ in found)):
            return f"{file}:{node.start_mark.line + 1}"
    return str(files[0])


def _with_included(files: Sequence[Path], seen: set[Path]) -> Iterator[tuple[Path, yaml.Node]]:
    for file in files:
        with suppress(OSError, ValueError, yaml.YAMLError):
            if file.resolve() not in seen and (tree := yaml.compose(file.read_text(encoding="utf-8"), yaml.SafeLoader)):
                seen.add(file.resolve())
                yield file, tree
                named = [*_find(tree, tree, ["include"]), *_find(tree, tree, ["services", "*", "extends", "file"])]
                others = [file.parent / name.value for _, value in named for name in _scalars(value)]
                yield from _with_included(others, seen)


def _find(key: yaml.Node, node: yaml.Node, keys: Sequence[str]) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Yields the key and the value at a path, also through `<<`. "*" stands for any key."""
    if not keys:
        yield key, node
    elif isinstance(node, yaml.MappingNode):
        for inner, value in node.value:
            if keys[0] in ("*", inner.value):
                yield from _find(inner, value, keys[1:])
        for inner, value in node.value:
            if inner.value == "<<":
                for merged in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    yield from _find(key, merged, keys)


def _scalars(node: yaml.Node) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.ScalarNode):
        yield node
    else:
        for item in node.value:
            for part in item if isinstance(item, tuple) else [item]:
                yield from _scalars(part)
