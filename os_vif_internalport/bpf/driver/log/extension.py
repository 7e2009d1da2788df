# SPDX-License-Identifier: Apache-2.0
"""``extensions = bpf_log``: tells the firewall driver of Neutron's logs.

It pulls the logs themselves, and leaves it to the driver to match them with
its ports. The log API's own RPC costs a call for each update of a port, and
after a restart it leaves out a log that another project owns.
"""

from __future__ import annotations

from collections.abc import Iterable
import queue
import random
import threading
import time
from typing import Any

from neutron.api.rpc.callbacks import events
from neutron.api.rpc.callbacks import resources
from neutron.api.rpc.callbacks.consumer import registry
from neutron.api.rpc.handlers import resources_rpc
from neutron.conf.services import logging as log_options
from neutron.plugins.ml2.drivers.agent import capabilities
from neutron_lib import constants
from neutron_lib.agent import l2_extension
from oslo_config import cfg
from oslo_log import log as logging

from os_vif_internalport.bpf.driver import hybrid
from os_vif_internalport.bpf.driver.log import catalogue
from os_vif_internalport.bpf.driver.log import writer

LOG = logging.getLogger(__name__)

#: A notification may be lost, so all are pulled within this time.
RESYNC_S = 600.0
RETRY_S = 10.0

_TYPE = 'security_group'


class BpfLogExtension(l2_extension.L2AgentExtension):
    def __init__(self) -> None:
        log_options.register_log_driver_opts()
        self._logs: dict[str, catalogue.Log] = {}
        #: A log's id, and whether it is said to be in force.
        self._news: queue.Queue[tuple[str, bool]] = queue.Queue()
        self._driver: hybrid.BpfHybridFirewallDriver | None = None
        self._context: Any = None
        self._resync_at = 0.0

    def initialize(self, connection: Any, driver_type: str) -> None:
        registry.register(self._hear, resources.LOGGING_RESOURCE)
        connection.create_consumer(
            resources_rpc.resource_type_versioned_topic(
                resources.LOGGING_RESOURCE
            ),
            [resources_rpc.ResourcesPushRpcCallback()],
            fanout=True,
        )
        # The firewall driver is made after the extensions.
        capabilities.register(self._begin, constants.AGENT_TYPE_OVS)

    def handle_port(self, context: Any, data: Any) -> None:
        """The driver hears of ports itself."""

    def delete_port(self, context: Any, data: Any) -> None:
        """The driver hears of ports itself."""

    def _begin(
        self, resource: str, event: str, agent: Any, payload: Any = None
    ) -> None:
        driver = agent.sg_agent.firewall
        # The agent goes on, so that this cannot hold up a way back.
        if not isinstance(driver, hybrid.BpfHybridFirewallDriver):
            LOG.error(
                'The extension bpf_log needs firewall_driver = bpf_hybrid. '
                'This agent has %s, so no packet is logged',
                cfg.CONF.SECURITYGROUP.firewall_driver or 'none',
            )
            return
        self._driver, self._context = driver, agent.context
        threading.Thread(target=writer.Writer(driver).run, daemon=True).start()
        # Before the agent's first ports, so that each is applied once.
        self._pull()
        threading.Thread(target=self._follow, daemon=True).start()

    def _hear(
        self, context: Any, kind: str, logs: Iterable[Any], event: str
    ) -> None:
        for log in logs if self._driver else ():
            self._news.put((log.id, event != events.DELETED and log.enabled))

    def _follow(self) -> None:
        while True:
            if (wait_s := self._resync_at - time.monotonic()) <= 0:
                self._pull()
                continue
            try:
                log_id, is_in_force = self._news.get(timeout=wait_s)
            except queue.Empty:
                continue
            # Only that can change in a log. News may come out of order, so
            # the server is asked.
            if is_in_force != (log_id in self._logs):
                self._pull(id=log_id)

    def _pull(self, **only: str) -> None:
        assert self._driver
        try:
            found = resources_rpc.ResourcesPullRpcApi().bulk_pull(
                self._context,
                resources.LOGGING_RESOURCE,
                {'resource_type': _TYPE, 'enabled': True, **only},
            )
            if only:
                self._logs.pop(only['id'], None)
            else:
                self._logs.clear()
                # Hosts that have started together do not stay in step.
                wait_s = random.uniform(RESYNC_S / 2, RESYNC_S)
                self._resync_at = time.monotonic() + wait_s
            for log in found:
                self._logs[log.id] = catalogue.Log(
                    *(log.id, log.project_id, log.event),
                    *(log.resource_id, log.target_id),
                )
            self._driver.set_logs(catalogue.Catalogue(self._logs.values()))
        except Exception:
            LOG.exception('The logs may be out of date, and are pulled again')
            self._resync_at = time.monotonic() + RETRY_S
