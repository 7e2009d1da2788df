# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench report``, ``compare`` and ``export``."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import os
import pathlib
from typing import Any

from cliff import command
from cliff import lister

from os_vif_internalport.bench.report import formats
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.results import store
from os_vif_internalport.cmd import app
from os_vif_internalport.cmd import arguments

_RESULT = 'a result.json, or its directory'


class Tabled(lister.Lister):
    """Shows a result in our tables, or its rows in cliff's other formats."""

    result: model.Result

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--output',
            metavar='DIR',
            type=pathlib.Path,
            help='write result.json here, keeping any earlier one',
        )
        return parser

    def present(self, args: argparse.Namespace) -> None:
        # Imported late, so that --help works without the bench extra.
        from os_vif_internalport.bench.report import terminal

        if args.output:
            self.app.LOG.info('%s', store.write(self.result, args.output))
        if args.formatter != 'table' or args.columns or args.sort_columns:
            super().run(args)
        else:
            terminal.show(self.result, self.app.stdout)


class Report(command.Command):
    """Write a result as HTML, RST, JUnit and CSV."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'result', metavar='RESULT', type=pathlib.Path, help=_RESULT
        )
        parser.add_argument(
            '--format',
            type=arguments.some_of(list(formats.FORMATS)),
            default=list(formats.FORMATS),
            metavar='NAME,...',
            help=f'any of {", ".join(formats.FORMATS)} (default: all)',
        )
        parser.add_argument(
            '--output',
            metavar='DIR',
            type=pathlib.Path,
            help='write the reports here (default: beside the result)',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        path = parsed_args.result
        output = parsed_args.output or (path if path.is_dir() else path.parent)
        for each in formats.write(
            store.read(path), output, parsed_args.format
        ):
            print(app.as_text(str(each)), file=self.app.stdout)


class Compare(Tabled):
    """Say what got better or worse between two results, and what differs."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for name in ('old', 'new'):
            parser.add_argument(name, metavar=name.upper(), help=_RESULT)
        parser.add_argument(
            '--threshold',
            type=_percent,
            default=5,
            metavar='PERCENT',
            help='a smaller change is no regression (default: %(default)s)',
        )
        parser.add_argument(
            '--force',
            action='store_true',
            help='compare results of different clocks or datapaths',
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        from os_vif_internalport.bench.results import comparison

        names = parsed_args.old, parsed_args.new
        old, new = (store.read(pathlib.Path(name)) for name in names)
        self.result = comparison.compare(
            old,
            new,
            names,
            parsed_args.threshold / 100,
            allows_other_setting=parsed_args.force,
        )
        self.present(parsed_args)
        return app.FOUND_WRONG if self.result.has_failed else 0

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Any]]:
        assert self.result.comparison
        cell = ('case', 'path', 'concurrency')
        rest = (
            'outcome',
            'is_regression',
            'old',
            'new',
            'ratio',
            'low',
            'high',
        )
        return (*cell, 'measure', 'unit', *rest), [
            (
                *map(app.as_text, (change.cell.case, change.cell.path)),
                change.cell.concurrency,
                app.as_text(change.cell.measure.name),
                app.as_text(change.cell.measure.unit),
                *(getattr(change, name) for name in rest),
            )
            for change in self.result.comparison.changes
        ]


class Export(command.Command):
    """Send a result to OpenSearch or Elasticsearch.

    Credentials come from INTERNALPORT_EXPORT_USER and _PASSWORD, from
    INTERNALPORT_EXPORT_API_KEY, or from ~/.netrc.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'result', metavar='RESULT', type=pathlib.Path, help=_RESULT
        )
        url = os.environ.get('INTERNALPORT_EXPORT_URL')
        parser.add_argument(
            '--url',
            default=url,
            required=not url,
            help='the server (default: INTERNALPORT_EXPORT_URL)',
        )
        parser.add_argument(
            '--index',
            default='internalport-bench',
            help='where the documents go (default: %(default)s)',
        )
        trust = parser.add_mutually_exclusive_group()
        trust.add_argument(
            '--ca-file',
            metavar='PATH',
            help="the authority that signed the server's certificate",
        )
        trust.add_argument(
            '--insecure',
            action='store_true',
            help='accept any certificate, and send credentials over http',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from os_vif_internalport.bench.report import export

        args = parsed_args
        verify = args.ca_file or not args.insecure
        tally = export.send(
            store.read(args.result), args.url, args.index, verify
        )
        print(tally, file=self.app.stdout)
        if tally.note:
            self.app.LOG.warning('%s', tally.note)


def _percent(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix('%'))) < 10_000:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'{text!r} is not a percentage')
