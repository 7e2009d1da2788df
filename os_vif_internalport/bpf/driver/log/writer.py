# SPDX-License-Identifier: Apache-2.0
"""In the agent: writes the lines, through the native firewall's own logger.

So they go where its lines go, and bear its name. The daemon is root, and is
kept from parsing tenants' packets.
"""

from __future__ import annotations

import collections
import logging
import time

from neutron.services.logapi.drivers.openvswitch import ovs_firewall_log
from oslo_config import cfg

from os_vif_internalport.bpf.driver import hybrid
from os_vif_internalport.bpf.driver.log import packets
from os_vif_internalport.bpf.driver.log import recorder

LOG = logging.getLogger(__name__)

COLLECT_S = 1.0
TELL_MISSED_S = 10.0

_LINES: logging.Logger = ovs_firewall_log.LOG.logger
_LINE = 'action=%s project_id=%s log_resource_ids=%s vm_port=%s pkt=%s'


class Writer:
    def __init__(self, driver: hybrid.BpfHybridFirewallDriver) -> None:
        self._driver = driver
        self._missed = collections.Counter[tuple[str, str]]()
        self._told_s = time.monotonic()
        try:
            ovs_firewall_log.setup_logging()
        except OSError as error:
            LOG.error(
                '[network_log] local_output_log_base cannot be opened, so '
                "logged packets go only to the agent's own log: %s",
                error,
            )

    def run(self) -> None:
        """Until the process ends."""
        while True:
            try:
                self._collect()
            except Exception:
                LOG.exception('Packets cannot be logged. It is tried again')
            time.sleep(COLLECT_S)

    def _collect(self) -> None:
        conf = cfg.CONF.network_log
        records, missed = self._driver.collect_log(
            conf.rate_limit, conf.burst_limit
        )
        for each in records:
            _write(recorder.Record(*each))
            # Under eventlet, the agent's own work would wait for all of them.
            time.sleep(0)
        for action, port_id, lines in missed:
            self._missed[action, port_id] += lines
        if time.monotonic() > self._told_s + TELL_MISSED_S:
            for (action, port_id), lines in self._missed.items():
                _LINES.warning(
                    'Missed %d %s lines of port %s', lines, action, port_id
                )
            self._missed.clear()
            self._told_s = time.monotonic()


def _write(record: recorder.Record) -> None:
    if not _LINES.isEnabledFor(logging.INFO):
        return
    values = (
        *(record.action, record.project_id, list(record.log_ids)),
        *(record.port_id, packets.describe(record.frame)),
    )
    line = _LINES.makeRecord(
        _LINES.name, logging.INFO, __file__, 0, _LINE, values, None
    )
    # It may have waited for its turn.
    line.created, line.msecs = record.time_s, record.time_s % 1 * 1000
    _LINES.handle(line)
