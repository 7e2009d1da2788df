# SPDX-License-Identifier: Apache-2.0
"""The os-vif plugin: OpenStack's hybrid plug, without the veth pair.

::

    stock   VM - tap - qbr (iptables) - qvb ==veth== qvo - br-int
    ours    VM - tap - qbr (iptables) - qvb, an internal port of br-int

Plug and unplug each look at the host (``wiring.observed``), compare it with
what the VIF asks for (``wiring.wanted``) and take the steps between the two
(``wiring.plan``). So either can be repeated, and finishes what an earlier
one left half done.
"""

from __future__ import annotations

from collections.abc import Iterator
import contextlib

from os_vif import objects
from os_vif import plugin
from oslo_log import log as logging

from os_vif_internalport import conf
from os_vif_internalport import exception
from os_vif_internalport import nova_path
from os_vif_internalport import vif as vif_
from os_vif_internalport.kernel import links
from os_vif_internalport.wiring import plugging

LOG = logging.getLogger(__name__)

NAME = 'internalport'


class InternalPortPlugin(plugin.PluginBase):  # type: ignore[misc]
    """Plugs a ``VIFBridge`` into Open vSwitch through an internal port."""

    CONFIG_OPTS = conf.OPTS

    @classmethod
    def load(cls, plugin_name: str) -> InternalPortPlugin:
        # Every user of os-vif calls this, unguarded, also on hosts that have
        # not switched. It must not touch the host, and must not raise.
        try:
            nova_path.publish_driver()
        except Exception:
            LOG.exception('Nova will not find the internalport driver')
        loaded: InternalPortPlugin = super().load(plugin_name)
        return loaded

    def describe(self) -> objects.host_info.HostPluginInfo:
        profile = objects.host_info.HostPortProfileInfo(
            profile_object_name='VIFPortProfileOpenVSwitch',
            min_version='1.0',
            max_version='1.0',
        )
        bridge = objects.host_info.HostVIFInfo(
            vif_object_name='VIFBridge',
            min_version='1.0',
            max_version='1.0',
            supported_port_profiles=[profile],
        )
        return objects.host_info.HostPluginInfo(
            plugin_name=NAME, vif_info=[bridge]
        )

    def plug(
        self,
        vif: objects.vif.VIFBase,
        instance_info: objects.instance_info.InstanceInfo,
    ) -> None:
        with _naming_the_port(vif):
            settings = conf.read()
            wanted = vif_.wanted(vif, instance_info, settings)
            plugging.plug(settings.host(), wanted)

    def unplug(
        self,
        vif: objects.vif.VIFBase,
        instance_info: objects.instance_info.InstanceInfo,
    ) -> None:
        with _naming_the_port(vif):
            port = vif_.identify(vif)
            settings = conf.read()
            if vif_.is_hybrid(vif):
                plugging.unplug(settings.host(), port, settings.link_type)
            elif links.index_of(port.linux_bridge):
                # Neutron has moved to the native firewall since the plug. We
                # remove the hybrid wiring, and leave stock's tap row to it.
                with contextlib.suppress(exception.Conflict):
                    plugging.unplug(settings.host(), port, settings.link_type)


@contextlib.contextmanager
def _naming_the_port(vif: objects.vif.VIFBase) -> Iterator[None]:
    try:
        yield
    except Exception as cause:
        port_id = vif.id if 'id' in vif else 'without an id'
        raise exception.PortError(port_id=port_id, cause=cause) from cause
