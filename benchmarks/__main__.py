# SPDX-License-Identifier: Apache-2.0
"""Run one benchmark, and judge its figures by their bounds.

Exits 0 if all bounds hold, 1 if one does not, and 2 if it could not measure.
"""

# Each module beside this one is a benchmark. It has:
#
#   measure(args)          yields figures, from less work if args.quick
#   add_arguments(parser)  if it has options
#   LAB                    if it runs in the lab: one of harness.labs

import argparse
import importlib
import pathlib
import pkgutil
import signal
import sys
import traceback
import types

from benchmarks.harness import figures
from benchmarks.harness import labs
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.cmd import app

PROGRAM = 'python -m benchmarks'


def names() -> list[str]:
    found = pkgutil.iter_modules([str(pathlib.Path(__file__).parent)])
    return [m.name for m in found if not m.ispkg and m.name != '__main__']


def load(argv: list[str]) -> tuple[types.ModuleType, argparse.Namespace]:
    # Only the one is imported, as some weigh their process.
    parser = argparse.ArgumentParser(
        PROGRAM, usage='%(prog)s NAME [--help] ...', description=__doc__
    )
    parser.add_argument(
        'name', choices=names(), metavar='NAME', help='one of %(choices)s'
    )
    name = parser.parse_args(argv[:1]).name
    benchmark = importlib.import_module(f'benchmarks.{name}')

    parser = argparse.ArgumentParser(
        f'{PROGRAM} {name}',
        description=benchmark.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        '--quick',
        action='store_true',
        help='only try it out, at a small size, and judge no figure',
    )
    if hasattr(benchmark, 'add_arguments'):
        benchmark.add_arguments(parser)
    return benchmark, parser.parse_args(argv[1:])


def main(argv: list[str]) -> int:
    try:
        benchmark, args = load(argv)
        if hasattr(benchmark, 'LAB') and not labs.is_inside():
            command = [sys.executable, '-m', 'benchmarks', *argv]
            with benchmark.LAB.start(command) as process:
                return process.wait()
        holds = figures.show(benchmark.measure(args), judge=not args.quick)
        return 0 if holds else app.FOUND_WRONG
    except (figures.CannotMeasureError, errors.LabError) as error:
        print(f'{PROGRAM} {argv[0]}: {error}', file=sys.stderr)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:
        # Python would exit 1, which here is a verdict.
        traceback.print_exc()
    return app.COULD_NOT_RUN


if __name__ == '__main__':
    sys.exit(main(sys.argv[1:]))
