# SPDX-License-Identifier: Apache-2.0
"""Nova's libvirt VIF driver, with hybrid OVS ports sent to our plugin."""

from typing import Any

from nova import exception
from nova.virt.libvirt import vif as libvirt_vif
from os_vif import objects

from os_vif_internalport import plugin
from os_vif_internalport import vif as vif_


class LibvirtHybridOVSBridgeDriverViaInternalPort(
    libvirt_vif.LibvirtGenericVIFDriver  # type: ignore[misc]
):
    """The guest's XML is stock's, so it can migrate to and from any host."""

    def _plug_os_vif(self, instance: Any, vif: Any) -> None:
        if not _is_ovs(vif, objects.vif.VIFBridge):
            super()._plug_os_vif(instance, vif)
            return
        try:
            super()._plug_os_vif(instance, _for_our_plugin(vif))
        except exception.InternalError as error:
            raise exception.VirtualInterfacePlugException(
                error.format_message()
            ) from error

    def _unplug_os_vif(self, instance: Any, vif: Any) -> None:
        # A VIFOpenVSwitch may have been hybrid when it was plugged. Stock
        # would then remove its bridge, and leak our internal port.
        if _is_ovs(vif, objects.vif.VIFBridge, objects.vif.VIFOpenVSwitch):
            super()._unplug_os_vif(instance, _for_our_plugin(vif))
        if not _is_ovs(vif, objects.vif.VIFBridge):
            super()._unplug_os_vif(instance, vif)


def _is_ovs(vif: Any, *classes: type) -> bool:
    return vif.plugin == 'ovs' and isinstance(vif, classes)


def _for_our_plugin(vif: Any) -> Any:
    ours = vif.obj_clone()
    ours.plugin = plugin.NAME
    vif_.await_agent(ours)
    return ours
