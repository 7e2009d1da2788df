# SPDX-License-Identifier: Apache-2.0
"""Which port we speak of, and what its parts are called."""

import dataclasses
import enum
import uuid

from os_vif_internalport import names
from os_vif_internalport.contract import trunks


class Kind(str, enum.Enum):
    """What joins a port's Linux bridge to Open vSwitch."""

    INTERNAL = 'internal'
    VETH = 'veth'

    def __str__(self) -> str:
        return self.value


def device_name(prefix: str, port_id: str) -> str:
    return (prefix + port_id)[:14]


@dataclasses.dataclass(frozen=True)
class Identity:
    port_id: str
    #: The id by which Neutron's agent finds the port in OVSDB.
    iface_id: str
    linux_bridge: str
    ovs_bridge: str

    @property
    def qvb(self) -> str:
        """The link's device in the Linux bridge, of either kind.

        Neutron picks the conntrack zone by this name, so with any other,
        stateful security groups break.
        """
        return device_name('qvb', self.port_id)

    @property
    def qvo(self) -> str:
        """A veth pair's end in Open vSwitch."""
        return device_name('qvo', self.port_id)

    @property
    def spare(self) -> str:
        """A veth's ``qvb`` end, while a conversion needs that name."""
        return device_name('qvt', self.port_id)

    @property
    def probe(self) -> str:
        """The OVS port by which a conversion tests Neutron's agent."""
        return device_name('qvp', self.port_id)

    @property
    def probe_id(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, self.probe))

    @property
    def tap(self) -> str:
        """The guest's device, which libvirt makes."""
        return device_name('tap', self.port_id)

    @property
    def devices(self) -> tuple[str, ...]:
        return (self.linux_bridge, self.qvb, self.qvo, self.spare, self.tap)

    @property
    def in_firewall(self) -> names.Port:
        return names.Port(self.linux_bridge, self.tap, self.qvb)

    @property
    def is_trunk_parent(self) -> bool:
        return self.ovs_bridge.startswith(trunks.BRIDGE_PREFIX)

    def row_name(self, kind: Kind) -> str:
        """The name of the Port and the Interface in OVSDB."""
        return self.qvb if kind is Kind.INTERNAL else self.qvo
