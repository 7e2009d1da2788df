# SPDX-License-Identifier: Apache-2.0
"""Reads the options that describe a packet."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from os_vif_internalport.contract import protocols


def _below(limit: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and int(text) < limit):
            raise ValueError(f'{text!r} is not between 0 and {limit - 1}')
        return int(text)

    return number


port, byte = _below(65536), _below(256)


def protocol(text: str) -> int:
    return protocols.protocol_number(text.lower())


def saying_why(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked
