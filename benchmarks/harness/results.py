# SPDX-License-Identifier: Apache-2.0
"""For benchmarks that judge a result of ``internalport-bench fabrics``."""

import argparse
import contextlib
import datetime
import pathlib
import sys

from benchmarks.harness import figures
from os_vif_internalport.bench.cmd import main
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'result',
        nargs='?',
        type=pathlib.Path,
        help='a result.json, or its directory (default: measure one now, '
        'into results/TIMESTAMP)',
    )


def obtain(args: argparse.Namespace, *options: str) -> model.Result:
    """Return the user's result, or else that of a run with these options."""
    result = read(args.result or _run(*options, *['--rounds=2'] * args.quick))
    if result.partial:
        raise figures.CannotMeasureError('the run did not finish')
    if not result.host or result.host.datapath != 'kernel':
        raise figures.CannotMeasureError(
            'the bounds are for the kernel datapath'
        )
    return result


def read(path: pathlib.Path) -> model.Result:
    try:
        return store.read(path)
    except store.ResultFileError as error:
        raise figures.CannotMeasureError(str(error)) from error


def ratio(
    result: model.Result, case: str, baseline: str, path: str, measure: str
) -> model.Ratio:
    for each in result.ratios:
        names = each.cell.case, each.baseline.case, each.cell.path
        if (*names, each.cell.measure.name) == (case, baseline, path, measure):
            return each
    raise figures.CannotMeasureError(
        f'no {path} {measure} ratio of {case} over {baseline}'
    )


def figure(
    result: model.Result,
    case: str,
    baseline: str,
    path: str,
    measure: str,
    bound: figures.Bound | None = None,
) -> figures.Figure:
    return figures.of_ratio(
        f'{case} over {baseline}, {path} {measure}',
        ratio(result, case, baseline, path, measure),
        bound,
    )


def _run(*options: str) -> pathlib.Path:
    output = pathlib.Path(f'results/{datetime.datetime.now():%Y%m%d-%H%M%S}')
    command = ['fabrics', '--clock=instruction', f'--output={output}']
    # Its own tables would land in the middle of ours.
    with contextlib.redirect_stdout(sys.stderr):
        if status := main.main([*command, *options]):
            raise figures.CannotMeasureError(f'the run exited {status}')
    return output
