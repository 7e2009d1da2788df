# SPDX-License-Identifier: Apache-2.0
"""What the checks look at. Each thing is read once, when first needed."""

from __future__ import annotations

import dataclasses
import enum
import functools
from typing import NamedTuple

from os_vif_internalport import exception
from os_vif_internalport.host import host as host_
from os_vif_internalport.host import switch as switch_
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate import service as service_
from os_vif_internalport.operate import status as status_

NO_AGENT_CONF = "the agent's settings cannot be read: see --agent-config-file"


class Result(enum.Enum):
    OK = 'ok'
    WARNING = 'warning'
    FAILED = 'failed'
    UNKNOWN = 'unknown'


class Finding(NamedTuple):
    result: Result
    #: What was found. After a failure, also how to mend it.
    detail: str


class Unseen(Exception):
    """What a check would look at is out of reach."""


@dataclasses.dataclass
class Facts:
    host: host_.Host
    service: service_.Service
    agent: agent_conf.AgentConf | None

    @functools.cached_property
    def privsep_failure(self) -> str | None:
        try:
            self.service.start_privsep()
        except exception.HostError as error:
            return str(error)
        return None

    @functools.cached_property
    def ovsdb_failure(self) -> str | None:
        try:
            self.host.ovsdb.ping()
        except exception.HostError as error:
            return str(error)
        return None

    @functools.cached_property
    def switch(self) -> switch_.Switch:
        if self.ovsdb_failure:
            raise Unseen('it needs ovsdb')
        return self.host.ovsdb.read(switch_.read)

    @functools.cached_property
    def status(self) -> status_.Status:
        if self.privsep_failure:
            raise Unseen('it needs privsep')
        if self.ovsdb_failure:
            raise Unseen('it needs ovsdb')
        try:
            return status_.read(self.host)
        except OSError as error:
            raise Unseen(f'the ports cannot be read: {error}') from error

    @property
    def integration_bridge(self) -> switch_.Bridge:
        name = self.agent.integration_bridge if self.agent else 'br-int'
        for bridge in self.switch.bridges:
            if bridge.name == name:
                return bridge
        if self.agent is None:
            raise Unseen(f'there is no {name}, and {NO_AGENT_CONF}')
        raise exception.HostError(
            f'there is no {name}. Start neutron-openvswitch-agent'
        )


def ok(detail: str) -> Finding:
    return Finding(Result.OK, detail)


def warning(detail: str) -> Finding:
    return Finding(Result.WARNING, detail)


def failed(detail: str) -> Finding:
    return Finding(Result.FAILED, detail)
