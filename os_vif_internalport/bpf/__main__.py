# SPDX-License-Identifier: Apache-2.0
"""Look into the BPF firewall. Run this as root."""

import argparse
import sys

from os_vif_internalport.bpf import connections
from os_vif_internalport.bpf import hooks
from os_vif_internalport.bpf import maps as maps_

_PROGRAM = 'python -m os_vif_internalport.bpf'


def show(args: argparse.Namespace) -> int:
    if not (program := next(hooks.programs(), None)):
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


def main() -> int:
    parser = argparse.ArgumentParser(prog=_PROGRAM, description=__doc__)
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    commands.add_parser(
        'show', help="list each port's connections and drops"
    ).set_defaults(run=show)
    args = parser.parse_args()
    try:
        return int(args.run(args))
    except OSError as error:
        print(f'{_PROGRAM}: {error.strerror}', file=sys.stderr)
        return 2


if __name__ == '__main__':
    sys.exit(main())
