# SPDX-License-Identifier: Apache-2.0
"""Has the bypass step aside for a while, and sees whether it is taken."""

import fixtures

from internalport_tempest_plugin import hosts
from internalport_tempest_plugin import networks
from internalport_tempest_plugin import servers as servers_
from internalport_tempest_plugin import traffic
from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.results import model

ON = 'bypass'
OFF = 'no-bypass'

_TRIES = 5
_SECONDS = 3
# Probes go through Open vSwitch, and so do packets that must not overtake one.
_MIN_SKIPPED = 0.5
# Its counters are read a moment apart.
_MAX_SKIPPED_ASIDE = 0.1


class Bypass(fixtures.Fixture):
    """That of these servers' hosts, where they have one.

    Nothing bypasses a bridge that has a mirror, and an empty one copies
    nothing. So no agent has to be restarted.
    """

    def __init__(self, *servers: servers_.Server) -> None:
        super().__init__()
        self._servers = servers

    def _setUp(self) -> None:
        self._name = networks.name()
        self._bridges: dict[hosts.Host, str] = {}
        self._mirrored: set[hosts.Host] = set()
        for host, port in {s.host: s.port for s in self._servers}.items():
            if (status := host.status(port.id)) and status.bypass:
                end = port.device('qvo' if status.link == 'veth' else 'qvb')
                self._bridges[host] = _vsctl(host, 'port-to-br', end)
        self.addCleanup(self.use, ON)

    def use(self, case: str) -> None:
        for host, bridge in self._bridges.items():
            if case == OFF and host not in self._mirrored:
                _vsctl(
                    *(
                        host,
                        '--id=@m',
                        'create',
                        'Mirror',
                        f'name={self._name}',
                    ),
                    *('--', 'add', 'Bridge', bridge, 'mirrors', '@m'),
                )
                self._mirrored.add(host)
            elif case == ON and host in self._mirrored:
                _vsctl(
                    *(host, '--id=@m', 'get', 'Mirror', self._name),
                    *('--', 'remove', 'Bridge', bridge, 'mirrors', '@m'),
                )
                self._mirrored.remove(host)

    def confirm(
        self, case: str, sender: servers_.Server, receiver: servers_.Server
    ) -> float:
        """Switch, and return the share of TCP's packets that then bypass."""
        self.use(case)
        # An agent takes a moment to look at a router that has changed.
        for _ in range(_TRIES):
            share = _skipped(sender, receiver)
            if (
                share > _MIN_SKIPPED
                if case == ON
                else share < _MAX_SKIPPED_ASIDE
            ):
                return share
        status = sender.host.status(sender.port.id)
        raise shell.Error(
            f'the bypass {"is not taken" if case == ON else "did not stop"}: '
            f'{share:.0%} of the packets skip Open vSwitch. Its status is: '
            f'{status and status.bypass or "bpf_bypass is off"}'
        )


def _vsctl(host: hosts.Host, *words: str) -> str:
    return host.beside_nova.output('ovs-vsctl', '--timeout=120', *words)


def _skipped(sender: servers_.Server, receiver: servers_.Server) -> float:
    root = sender.host.root
    counters = [
        f'/sys/class/net/{sender.port.device(prefix)}/statistics/{name}'
        for prefix, name in (('tap', 'rx_packets'), ('qvb', 'tx_packets'))
    ]
    before = root.output('cat', *counters).split()
    traffic.measure(model.TCP, sender.guest, receiver.guest, _SECONDS)
    after = root.output('cat', *counters).split()
    sent, switched = (
        int(now) - int(was) for now, was in zip(after, before, strict=True)
    )
    return max(0, 1 - switched / sent)
