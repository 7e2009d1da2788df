# SPDX-License-Identifier: Apache-2.0
"""Types for argparse."""

import argparse
from collections.abc import Callable
from collections.abc import Sequence


def some_of(names: Sequence[str]) -> Callable[[str], tuple[str, ...]]:
    def choose(text: str) -> tuple[str, ...]:
        chosen = text.split(',')
        for name in chosen:
            if name not in names:
                raise argparse.ArgumentTypeError(
                    f'{name!r} is not one of {", ".join(names)}'
                )
        return tuple(name for name in names if name in chosen)

    return choose


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(
                f'{text!r} is not a whole number of at least {least}'
            )
        return int(text)

    return whole_number
