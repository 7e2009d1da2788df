# SPDX-License-Identifier: Apache-2.0
"""Measure what each tuning does to VM-to-VM TCP over the internal port.

python -m os_vif_internalport.bench.lab --clock instruction -- \\
    python benchmarks/fabric_tuning.py
"""

import functools

from os_vif_internalport.bench.lab.network import compute_host
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import rig
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import runner
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import statistics

METHOD = model.Method(rounds=4, seconds=1, seed=1)

# A command for each port, in which {} is the port's part of a device name.
TUNINGS = {
    'untuned': 'true',
    'txqueuelen': 'ip link set qvb{} txqueuelen 10000',
    'fq_codel': 'tc qdisc replace dev qvb{} root fq_codel',
    'gro-off': 'ethtool --features qvb{} gro off',
    'tso-off': 'ethtool --features qvb{} tso off',
    'learning-off': 'ip link set qvb{} type bridge_slave learning off',
    'ageing-300s': 'ip link set qbr{} type bridge ageing_time 30000',
}


def wire(command: str, host: compute_host.ComputeHost) -> None:
    fabrics.FABRICS['internal'].wire(host)
    for vm in host.guests:
        programs.run(*command.format(vm.tap.removeprefix('tap')).split())


def main() -> None:
    rigs = {
        name: rig.build(fabrics.Fabric(name, functools.partial(wire, command)))
        for name, command in TUNINGS.items()
    }
    untuned, *tuned = runner.run(
        [model.Cell(name, fabrics.VM_TO_VM, model.TCP) for name in rigs],
        lambda cell: rigs[cell.case].measure(cell, METHOD.seconds),
        METHOD,
    )
    for series in tuned:
        ratio = statistics.ratio(series, untuned)
        print(
            f'{series.cell.case:14} {ratio.value:.3f} '
            f'({ratio.low:.3f} to {ratio.high:.3f})'
        )


if __name__ == '__main__':
    main()
