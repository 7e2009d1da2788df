# SPDX-License-Identifier: Apache-2.0
"""Measures between machines that answer SSH, and changes nothing on them."""

from collections.abc import Generator
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses

from os_vif_internalport.bench.cloud import shell
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.measure import testbed
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import local

Running = Generator[rounds.Event | model.Setting, None, None]

#: What each sender runs on a client, and on its server.
_PROGRAMS = {
    'iperf3': (['iperf3', 'nice'], ['iperf3', 'timeout']),
    'ping': (['ping'], []),
    'shell': (['bash'], []),
    'transactions': (['python3'], ['python3', 'timeout']),
}


class Machines:
    """Two that exist already, named as ``ssh`` knows them."""

    def __init__(self, names: Sequence[str], addresses: Sequence[str]) -> None:
        """Without ``addresses``, each is sent to at its host name."""
        if len(set(names)) < 2:
            raise shell.Error('--ssh needs two different machines')
        self._addresses = dict(zip(names, addresses, strict=False))
        self.abilities = testbed.Abilities(
            name='--ssh',
            zones=dict.fromkeys(names, ''),
            axes=(),
            wirings=[('ssh', study.STOCK_FIREWALL)],
            deployment={
                'template': 'l2.hot',
                'accommodation': ['pair', 'single_room'],
            },
        )

    def run(self, plan: study.Study) -> Running:
        shells = {name: self._shell(name) for name in plan.hosts}
        pairs = [
            endpoint.Pair(
                shells[client], shells[server], shells[server].address
            )
            if server
            else endpoint.Pair(shells[client])
            for client, server in map(dataclasses.astuple, plan.placements)
        ]
        yield model.Setting('machines', ', '.join(shells))
        yield from play(plan, pairs)

    def _shell(self, name: str) -> shell.Shell:
        ssh = ('ssh', *shell.SSH_OPTIONS, '-oLogLevel=ERROR')
        return shell.Shell(
            name,
            self._addresses.get(name) or _host_name(name),
            login=(*ssh, '--', name),
            # With a terminal, a server ends when its connection does.
            own_login=(*ssh, '-tt', '--', name),
        )


def play(plan: study.Study, pairs: Sequence[endpoint.Pair]) -> Running:
    """Check that each end has its tools, then measure."""
    yield 'Looking for the tools'
    ends: dict[shell.Shell, set[str]] = {}
    senders = {flow.sender for test in plan.tests for flow in test.flows}
    known = [_PROGRAMS[name] for name in senders if name in _PROGRAMS]
    for pair in pairs:
        for side, end in enumerate((pair.client, pair.server)):
            if isinstance(end, shell.Shell):
                programs = (p for each in known for p in each[side])
                ends.setdefault(end, set()).update(programs)
    for end, needed in ends.items():
        for program in sorted(needed):
            end.require(program)
    yield from _versions(list(ends), 'iperf3' in senders)
    longest_s = max(test.seconds for test in plan.tests)
    pairs = [_outlasting(pair, longest_s) for pair in pairs]
    yield from rounds.play(plan, testbed.SameEndpoints({'': pairs}))


def _versions(
    ends: Sequence[shell.Shell], has_iperf3: bool
) -> Iterator[model.Setting]:
    commands = {'kernel': 'uname -r'}
    if has_iperf3:
        commands['version.iperf3'] = 'iperf3 -v | head -n 1 | cut -d " " -f 2'
    for name, command in commands.items():
        found = (
            end.output('sh', '-c', command).split('\n')[0] for end in ends
        )
        yield model.Setting(name, ', '.join(dict.fromkeys(found)))


def _outlasting(pair: endpoint.Pair, seconds: int) -> endpoint.Pair:
    if not isinstance(pair.server, shell.Shell):
        return pair
    life_s = pair.server.background_life_s + seconds
    server = dataclasses.replace(pair.server, background_life_s=life_s)
    return dataclasses.replace(pair, server=server)


def _host_name(name: str) -> str:
    """Return what ssh's configuration makes of ``user@alias``."""
    done = local.LocalEndpoint().run(('ssh', '-G', '--', name), 30)
    for line in done.output.splitlines():
        key, _, value = line.partition(' ')
        if key == 'hostname':
            return value
    raise shell.Error(f'cannot reach {name}: {done.output.strip()}')
