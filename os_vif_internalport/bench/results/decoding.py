# SPDX-License-Identifier: Apache-2.0

"""Turn parsed JSON into the model's dataclasses, checking every type.

Results are also read in the lab VM, where importing a validation library
would cost many seconds.
"""

import dataclasses
import datetime
import functools
import reprlib
import types
import typing
from typing import Any

_T = typing.TypeVar('_T')
_JSON_NAMES = {
    bool: 'true or false',
    dict: 'an object',
    float: 'a number',
    int: 'a whole number',
    list: 'a list',
    str: 'text',
}
_field_types = functools.cache(typing.get_type_hints)


def decode(kind: type[_T], data: object, where: str) -> _T:
    """Build a ``kind``, or raise a ValueError that points at the fault."""
    return typing.cast(_T, _value(kind, data, where))


def _value(kind: Any, data: Any, where: str) -> Any:
    origin = typing.get_origin(kind)
    if origin is types.UnionType:
        present, _none = typing.get_args(kind)
        return None if data is None else _value(present, data, where)
    if origin is tuple:
        item_kind, _ellipsis = typing.get_args(kind)
        return tuple(
            _value(item_kind, item, f'{where}[{index}]')
            for index, item in enumerate(_exactly(list, data, where))
        )
    if dataclasses.is_dataclass(kind):
        return _record(kind, _exactly(dict, data, where), where)
    if kind is datetime.datetime:
        text = _exactly(str, data, where)
        return _build(where, datetime.datetime.fromisoformat, text)
    if kind is float and type(data) is int:
        return _build(where, float, data)
    return _exactly(kind, data, where)


def _record(kind: Any, data: dict[str, Any], where: str) -> Any:
    kinds = _field_types(kind)
    if unknown := data.keys() - kinds.keys():
        raise ValueError(f'{where} has the unknown key {min(unknown)!r}')
    for field in dataclasses.fields(kind):
        if field.name not in data and field.default is dataclasses.MISSING:
            raise ValueError(f'{where} lacks {field.name!r}')
    fields = {
        name: _value(kinds[name], item, f'{where}.{name}')
        for name, item in data.items()
    }
    return _build(where, kind, **fields)


def _exactly(kind: type, data: object, where: str) -> Any:
    # Not isinstance(), to which True is an int.
    if type(data) is not kind:
        raise ValueError(
            f'{where} should be {_JSON_NAMES[kind]}, not {reprlib.repr(data)}'
        )
    return data


def _build(where: str, factory: Any, /, *args: Any, **fields: Any) -> Any:
    try:
        return factory(*args, **fields)
    except (ValueError, OverflowError) as exc:
        raise ValueError(f'{where}: {exc}') from exc
