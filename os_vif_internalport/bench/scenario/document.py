# SPDX-License-Identifier: Apache-2.0
"""A YAML file that can say on which line each of its values stands."""

from collections.abc import Iterable
from collections.abc import Sequence
import dataclasses
import difflib
import pathlib
from typing import Any

import yaml

MAX_BYTES = 10**6
#: With every alias counted at the size of what it stands for.
MAX_VALUES = 20_000
MAX_DEPTH = 20

#: Keys and indexes, from the top of the file down.
Place = Sequence[str | int]


class ScenarioError(Exception):
    """A scenario cannot be run. The message has a line for each cause."""


class Refusal(Exception):
    """One cause, at one place in the file."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def suggest(word: object, names: Iterable[str]) -> str:
    """Return the end of a sentence: a near match, or else all the names."""
    known = sorted(names)
    if near := difflib.get_close_matches(str(word)[:100].lower(), known, 1):
        return f'did you mean {near[0]!r}?'
    return f'it can be {", ".join(known)}'


@dataclasses.dataclass(frozen=True)
class Document:
    path: pathlib.Path
    data: Any
    root: yaml.Node

    def error(self, refusals: Iterable[Refusal]) -> ScenarioError:
        found = sorted({(self._line(r.place), str(r)) for r in refusals})
        lines = (f'{self.path}:{line}: {cause}' for line, cause in found)
        return ScenarioError('\n'.join(lines))

    def _line(self, place: Place) -> int:
        node = marked = self.root
        for step in place:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                node = marked = node.value[step]
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(step):
                        marked, node = key, value
        return int(marked.start_mark.line) + 1


def load(path: pathlib.Path) -> Document:
    try:
        with path.open('rb') as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ScenarioError(f'{path}: {error.strerror}') from error
    if len(content) > MAX_BYTES:
        raise ScenarioError(f'{path}: over the limit of 1 MB')
    try:
        _check_size(content)
        loader = _Loader(content)
        root = loader.get_single_node()
        if root is None:
            raise ScenarioError(f'{path}: empty')
        return Document(path, loader.construct_document(root), root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ': '.join(filter(None, (error.context, error.problem)))
        raise ScenarioError(f'{path}:{line}: {cause}') from error
    except yaml.reader.ReaderError as error:
        line = content.count(b'\n', 0, error.position) + 1
        raise ScenarioError(
            f'{path}:{line}: {error.reason}: save it as UTF-8 text'
        ) from error


class _Loader(yaml.CSafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError) as error:
            # Such as the date 2026-13-01.
            raise _at(node, f'cannot read this value: {error}') from error

    def _refuse_repeats(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _at(key, f'the key {key.value!r} appears twice')
            seen.add(str(key.value))

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # A mapping is flattened again whenever another merges it.
        if not hasattr(node, 'is_checked'):
            self._refuse_repeats(node)
            vars(node)['is_checked'] = True
        super().flatten_mapping(node)


def _check_size(content: bytes) -> None:
    """Count the values before any is built: aliases multiply them."""
    count = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            # A long text weighs more, as its aliases are copied in the end.
            sizes[event.anchor] = 1 + len(event.value) // 100
            count += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            # An alias within its own anchor has no end.
            sizes[event.anchor] = MAX_VALUES
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        if count > MAX_VALUES:
            raise _at(event, f'over {MAX_VALUES:,} values, aliases expanded')
        if len(opened) > MAX_DEPTH:
            raise _at(event, f'nested more than {MAX_DEPTH} deep')


def _at(where: Any, cause: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=where.start_mark)
