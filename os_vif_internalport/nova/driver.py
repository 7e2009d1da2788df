# SPDX-License-Identifier: Apache-2.0
"""``compute_driver = internalport.InternalPortDriver``."""

import contextlib
import functools
from typing import Any

from nova import exception
from nova.virt.libvirt import driver as libvirt_driver
from oslo_log import log as logging

from os_vif_internalport import conf
from os_vif_internalport.host import presence
from os_vif_internalport.nova import bindings
from os_vif_internalport.nova import vif
from os_vif_internalport.operate import protection
from os_vif_internalport.operate import watcher

LOG = logging.getLogger(__name__)

_MAX_STOPPING_S = 10


class InternalPortDriver(libvirt_driver.LibvirtDriver):  # type: ignore[misc]
    """Nova's libvirt driver with our VIF driver."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.vif_driver = vif.LibvirtHybridOVSBridgeDriverViaInternalPort(
            self._host
        )
        self._running = contextlib.ExitStack()

    def init_host(self, host: str) -> None:
        # Nova goes on to plug every instance, and puts those that fail in
        # ERROR. A fault of the whole host is none of theirs, so it stops the
        # service, as it does with the stock driver.
        conf.read().host().probe()
        super().init_host(host)
        self._running.enter_context(presence.announce(presence.DRIVER))
        try:
            watching = watcher.Watcher(
                conf.read(), functools.partial(bindings.wanted_on, host)
            )
            self._running.callback(watching.stop)
            watching.start()
        except Exception:
            LOG.exception('No watcher runs, so broken ports will stay so')

    def cleanup_host(self, host: str) -> None:
        self._running.close()
        # This may be a roll-back, after which stock's driver starts.
        try:
            protection.lift_if_unneeded(conf.read().host(_MAX_STOPPING_S))
        except Exception:
            LOG.exception('Our guard may be left in the firewall')
        super().cleanup_host(host)

    def plug_vifs(self, instance: Any, network_info: Any) -> None:
        """Plug every port that can be plugged, then report the others.

        At start-up, Nova survives only the exceptions that leave here.
        """
        failures = []
        for port in network_info:
            try:
                self.vif_driver.plug(instance, port)
            except exception.PciDeviceNotFoundById:
                raise
            except Exception as error:
                LOG.exception('Cannot plug %s', port['id'], instance=instance)
                failures.append(f'Cannot plug {port["id"]}: {error}')
        if failures:
            raise exception.VirtualInterfacePlugException('\n'.join(failures))
