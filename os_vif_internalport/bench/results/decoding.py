# SPDX-License-Identifier: Apache-2.0
"""Turn parsed JSON into the model's dataclasses, checking every type."""

from typing import Any
from typing import TypeVar

import msgspec

_T = TypeVar('_T')


def decode(kind: type[_T], data: object, where: str) -> _T:
    """Build a ``kind``, or raise a ValueError that points at the fault."""
    try:
        built = msgspec.convert(data, kind)
    except msgspec.ValidationError as exc:
        raise ValueError(str(exc).replace('`$', f'`{where}')) from exc
    _refuse_unknown_keys(data, built, where)
    return built


def _refuse_unknown_keys(data: object, built: Any, where: str) -> None:
    # msgspec skips them, and a misspelt "checks" would turn into a pass.
    if isinstance(data, list):
        for index, item in enumerate(data):
            _refuse_unknown_keys(item, built[index], f'{where}[{index}]')
    elif isinstance(data, dict):
        for key, item in data.items():
            if key not in built.__dataclass_fields__:
                raise ValueError(f'{where} has the unknown key {key!r}')
            _refuse_unknown_keys(item, getattr(built, key), f'{where}.{key}')
