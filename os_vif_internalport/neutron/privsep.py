# SPDX-License-Identifier: Apache-2.0
"""Runs our functions in the privsep daemon that Neutron's agent has anyway."""

from collections.abc import Callable
from typing import Any
from typing import cast
from typing import TypeVar

from neutron import privileged
from oslo_privsep import comm

F = TypeVar('F', bound=Callable[..., Any])


_read_message = comm.Deserializer.__next__


def _read_or_end(self: comm.Deserializer) -> Any:
    """A daemon that dies with a call unread resets the connection.

    oslo.privsep expects only an end of file. That call would wait for ever,
    and no new daemon would be started.
    """
    try:
        return _read_message(self)
    except ConnectionResetError:
        raise StopIteration from None


comm.Deserializer.__next__ = _read_or_end  # type: ignore[method-assign]


def entrypoint(function: F) -> F:
    # The context takes only functions from modules below its prefix.
    context = privileged.default
    prefix, context.prefix = context.prefix, function.__module__
    try:
        return cast(F, context.entrypoint(function))
    finally:
        context.prefix = prefix
