# SPDX-License-Identifier: Apache-2.0
"""What can go wrong. All of these are os-vif exceptions."""

from os_vif import exception


class Error(exception.ExceptionBase):  # type: ignore[misc]
    """Something stands in the way. The message says what."""


class InvalidVIF(Error):
    """The VIF does not describe a hybrid port that could exist."""


class Conflict(Error):
    """Something that is not this port's holds one of its names, or its id."""


class HostError(Error):
    """The kernel or Open vSwitch refused a change."""


class WouldBeOpen(HostError):
    """A running guest was not connected, as it is not surely filtered."""


class Timeout(HostError):
    """No answer came in time. A change that was asked for may still land."""


class Busy(Timeout):
    """Another thread or process holds the port's lock."""


class AgentSilent(Timeout):
    """Neutron's agent is down, stalled, or cut off from its server."""


class PortError(Error):
    """What ``plug`` and ``unplug`` raise, with the cause chained."""

    msg_fmt = 'Port %(port_id)s: %(cause)s'
