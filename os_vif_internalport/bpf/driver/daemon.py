# SPDX-License-Identifier: Apache-2.0
"""The BPF driver's half in the agent's privsep daemon.

The firewall lives there, and the daemon ends with the agent. So its heartbeat
goes on however busy the agent is, and no longer than it runs.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import threading
import time
from typing import NamedTuple

import psutil

from os_vif_internalport import names
from os_vif_internalport.bpf import firewall
from os_vif_internalport.bpf import leaving
from os_vif_internalport.bpf import metrics
from os_vif_internalport.bpf.bypass import watch
from os_vif_internalport.bpf.driver import reader as reader_
from os_vif_internalport.bpf.driver.log import recorder as recorder_
from os_vif_internalport.bpf.driver.log import shares
from os_vif_internalport.neutron import privsep

_AGENT_POLL_S = 0.2


class _Running(NamedTuple):
    firewall: firewall.Firewall
    reader: reader_.Reader


_running: list[_Running] = []
_recorders: list[recorder_.Recorder] = []


@privsep.entrypoint
def start(
    agent_pid: int,
    connections_per_port: int,
    connections_per_host: int | None,
    metrics_file: str | None,
    trunks: str,
    bypass: list[str] | None,
) -> None:
    if _running:
        return
    if agent_pid != os.getpid():
        _end_with(agent_pid)
    started = firewall.Firewall(
        connections_per_port,
        connections_per_host,
        reader_.trunks(json.loads(trunks)),
        watch.Settings(*bypass) if bypass else None,
    )
    _recorders.append(recorder_.Recorder(started))
    _running.append(_Running(started, reader_.Reader()))
    if metrics_file:
        metrics.publish(started.reports, started.maps, metrics_file)


@privsep.entrypoint
def is_started() -> bool:
    """If the daemon has died, privsep makes a new one for this call."""
    return bool(_running)


@privsep.entrypoint
def apply(changes: str) -> None:
    with metrics.APPLY_TIME.time():
        _apply(changes)


def _apply(changes: str) -> None:
    given, (started, reader) = json.loads(changes), _running[0]
    _recorders[0].change(given['ports'])
    started.forget_members(map(reader_.remote, given['forgotten']))
    started.apply(
        reader.ports(given['ports'], given['groups']),
        [*map(reader_.member_change, given['members'])],
        {*map(names.short_id, given['taken_up'])},
    )


@privsep.entrypoint
def set_trunks(trunks: str) -> None:
    _running[0].firewall.set_trunks(reader_.trunks(json.loads(trunks)))


@privsep.entrypoint
def collect_log(per_second: int, burst: int) -> recorder_.Collected:
    # A new daemon has none, until the driver has started it.
    if not _recorders:
        return [], []
    return _recorders[0].collect(shares.Limits(per_second, burst))


@privsep.entrypoint
def begin_takeover() -> None:
    _running[0].firewall.begin_takeover()


@privsep.entrypoint
def end_takeover() -> None:
    _running[0].firewall.end_takeover()


@privsep.entrypoint
def free_all_ports() -> int:
    return len([*leaving.leave(lambda short_id: None)])


@functools.cache
def _end_with(agent_pid: int) -> None:
    """Left to privsep, we would first finish an apply, however long."""
    agent = psutil.Process(agent_pid)

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            while (
                agent.is_running() and agent.status() != psutil.STATUS_ZOMBIE
            ):
                time.sleep(_AGENT_POLL_S)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
