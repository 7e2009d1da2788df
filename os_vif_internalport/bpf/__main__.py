# SPDX-License-Identifier: Apache-2.0
"""Look into the BPF firewall, or leave it. Run this as root."""

import argparse
import sys

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import handover
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import maps as maps_

_PROGRAM = 'python -m os_vif_internalport.bpf'


def show(args: argparse.Namespace) -> int:
    if not (program := hooks.any_program()):
        print('No port has the BPF firewall.')
        return 0
    maps = maps_.Maps(program)
    status = 0
    for _, slot in sorted(maps.ports().items()):
        report = maps.report(slot)
        count = sum(1 for _ in connections.listed(maps, slot))
        drops = (f'{c.name.lower()} {n}' for c, n in report.drops.items() if n)
        print(
            f'{report.tap}: {report.mode.name.lower()}; connections: {count}; '
            f'refused rules: {report.refused_rules}; '
            f'drops: {", ".join(drops) or "none"}'
        )
        status |= bool(report.refused_rules)
    return status


def leave(args: argparse.Namespace) -> int:
    status = 0
    for stem, count in handover.leave(args.force):
        if count is None:
            print(f'tap{stem}: kept, as iptables has no rules for it')
            status = 1
        else:
            print(f'tap{stem}: left; connections handed over: {count}')
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog=_PROGRAM, description=__doc__)
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    commands.add_parser(
        'show', help="list each port's connections and drops"
    ).set_defaults(run=show)
    leaving = commands.add_parser(
        'leave', help='hand the ports over, once the agent has another driver'
    )
    leaving.set_defaults(run=leave)
    leaving.add_argument(
        '--force',
        action='store_true',
        help='also take the programs off ports that iptables does not filter',
    )
    args = parser.parse_args()
    try:
        return int(args.run(args))
    except OSError as error:
        print(f'{_PROGRAM}: {error.strerror}', file=sys.stderr)
        return 2


if __name__ == '__main__':
    sys.exit(main())
