# SPDX-License-Identifier: Apache-2.0
"""Check a result of "internalport-bench fabrics" against the targets.

Exits 0 if all are met, 1 on a miss, and 2 if the result cannot say.
"""

import argparse
import pathlib
import sys

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store

# The least that VM-to-VM TCP over the internal port may be, over each.
FLOORS = {'veth': 0.97, 'veth-no-offloads': 6.2, 'ovs': 0.90}


class UnfitResultError(Exception):
    """The result does not hold what the targets are about."""


def verdicts(result: model.Result) -> list[tuple[model.Ratio, str, bool]]:
    host = result.host
    if not host or (host.clock, host.datapath) != ('instruction', 'kernel'):
        raise UnfitResultError('the targets are for --clock instruction')
    if result.partial:
        raise UnfitResultError('the run did not finish')
    found = []
    for baseline, floor in FLOORS.items():
        ratio = _ratio(result, 'internal', baseline)
        found.append((ratio, f'at least {floor}', ratio.value >= floor))
    control = _ratio(result, 'control', 'internal')
    found.append((control, 'holds 1', control.low <= 1 <= control.high))
    return found


def _ratio(result: model.Result, case: str, baseline: str) -> model.Ratio:
    cell = model.Cell(case, 'vm-to-vm', model.TCP)
    for ratio in result.ratios:
        if ratio.cell == cell and ratio.baseline.case == baseline:
            return ratio
    raise UnfitResultError(f'no vm-to-vm TCP ratio of {case} over {baseline}')


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'result', type=pathlib.Path, help='result.json, or its directory'
    )
    try:
        found = verdicts(store.read(parser.parse_args().result))
    except (store.ResultFileError, UnfitResultError) as error:
        print(f'{parser.prog}: {error}', file=sys.stderr)
        return 2
    for ratio, target, met in found:
        print(
            f'{"met " if met else "MISS"} {ratio.cell.case} over '
            f'{ratio.baseline.case}: {ratio.value:.4f} ({ratio.low:.4f} to '
            f'{ratio.high:.4f}); target: {target}'
        )
    return 0 if all(met for _, _, met in found) else 1


if __name__ == '__main__':
    sys.exit(main())
