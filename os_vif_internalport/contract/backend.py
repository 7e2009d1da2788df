# SPDX-License-Identifier: Apache-2.0
"""What a firewall's folder provides. ``firewall.py`` says what each is for."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from collections.abc import Sequence
from typing import NamedTuple

from oslo_config import cfg

from os_vif_internalport.contract import insight as insights
from os_vif_internalport.contract import verdict
from os_vif_internalport.contract import view


class Driver(NamedTuple):
    """A driver for Neutron's agent. Its modules import Neutron."""

    #: Of its entry point.
    name: str
    class_path: str
    #: A module whose ``objections()`` tries it on this host.
    rehearsal: str
    #: What is said if that finds none.
    approval: str
    #: In the agent's ``[securitygroup]``.
    options: Sequence[cfg.Opt] = ()
    filters_subports: bool = False
    #: The agent's extension that serves Neutron's log API with it, if any.
    log_extension: str = ''


class Backend(abc.ABC):
    """Firewalls lie on top of each other. The defaults suit one at rest."""

    driver: Driver

    @abc.abstractmethod
    def read(self, beneath: view.View) -> view.View:
        """Return what is beneath it, if it is not there."""

    @abc.abstractmethod
    def guard(self, timeout_s: float) -> bool | None:
        """Return None to leave it to the firewall beneath."""

    def insight(self) -> insights.Insight | None:
        """Return None if it is not there."""
        return None

    def bypasses(self) -> dict[str, str]:
        return {}

    def flaws(self) -> dict[str, str]:
        """There are none to find if its view judges by packets already."""
        return {}

    def lift_guard(self, timeout_s: float) -> None:
        return None

    def churns_nftables(self) -> bool:
        return False

    def fingerprint(self) -> object:
        return None

    def await_device(self, qvb: str, timeout_s: float) -> None:
        return None

    def leave(
        self, beneath: view.View, is_forced: bool
    ) -> Iterable[verdict.Release]:
        return ()
