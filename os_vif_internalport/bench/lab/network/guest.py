# SPDX-License-Identifier: Apache-2.0
"""A network namespace that stands for a VM."""

from collections.abc import Sequence
import contextlib
import dataclasses
import ipaddress
from typing import Self

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local


@dataclasses.dataclass(frozen=True)
class Guest:
    """A guest whose ``eth0`` is the peer of a veth named as Nova's tap is.

    ``addresses`` have prefix lengths. The tap joins the Linux bridge
    ``bridge``, if there is one. As a context manager, the guest is created
    on entry and destroyed on exit.
    """

    port_id: str
    bridge: str | None
    mac: str
    addresses: Sequence[str]
    mtu: int = 1500
    gateway: str | None = None
    #: Without an IPv6 link-local address, it sends nothing unasked.
    is_quiet: bool = False

    @property
    def pid(self) -> int | None:
        return None

    @property
    def tap(self) -> str:
        return f'tap{self.port_id}'[:14]

    @property
    def namespace(self) -> str:
        return f'vm-{self.port_id}'

    @property
    def address(self) -> str:
        return str(ipaddress.ip_interface(self.addresses[0]).ip)

    def __enter__(self) -> Self:
        self.create()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.destroy()

    def create(self) -> None:
        namespaces.require_inside()
        programs.ip(f'netns add {self.namespace}')
        try:
            self._attach()
        except errors.LabError:
            programs.ip(f'netns delete {self.namespace}')
            raise

    def destroy(self) -> None:
        # A namespace's devices linger after it, and would hold the name.
        programs.ip(
            f'link delete {self.tap}', f'netns delete {self.namespace}'
        )

    def run(self, argv: Sequence[str], timeout_s: float) -> endpoint.Completed:
        return self._endpoint().run(argv, timeout_s)

    def start(
        self, argv: Sequence[str]
    ) -> contextlib.AbstractContextManager[endpoint.Background]:
        return self._endpoint().start(argv)

    def _endpoint(self) -> local.LocalEndpoint:
        return local.in_namespace(self.namespace)

    def _attach(self) -> None:
        master = f'master {self.bridge}' if self.bridge else ''
        programs.ip(
            f'link add {self.tap} mtu {self.mtu} type veth peer name eth0 '
            f'netns {self.namespace} address {self.mac} mtu {self.mtu}',
            # The host's end gets no address, so it sends nothing itself.
            f'link set {self.tap} addrgenmode none',
            f'link set {self.tap} {master} up',
        )
        programs.ip(*self._configuration(), namespace=self.namespace)

    def _configuration(self) -> list[str]:
        """Return the commands of ip(8) that the guest runs."""
        return [
            *['link set eth0 addrgenmode none'] * self.is_quiet,
            *(
                # Duplicate detection would hold IPv6 back for a second.
                f'address add {cidr} dev eth0 {"nodad" if ":" in cidr else ""}'
                for cidr in self.addresses
            ),
            'link set lo up',
            f'link set eth0 mtu {self.mtu} up',
            *[f'route add default via {self.gateway}'] * bool(self.gateway),
        ]
