# SPDX-License-Identifier: Apache-2.0
"""Runs our functions in the privsep daemon that Neutron's agent has anyway."""

from collections.abc import Callable
from typing import Any
from typing import cast
from typing import TypeVar

from neutron import privileged

F = TypeVar('F', bound=Callable[..., Any])


def entrypoint(function: F) -> F:
    # The context takes only functions from modules below its prefix.
    context = privileged.default
    prefix, context.prefix = context.prefix, function.__module__
    try:
        return cast(F, context.entrypoint(function))
    finally:
        context.prefix = prefix
