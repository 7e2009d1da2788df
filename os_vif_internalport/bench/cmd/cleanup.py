# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench cleanup``."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import os
from typing import Any

from cliff import lister


class Cleanup(lister.Lister):
    """Remove what killed runs left on a cloud, and nothing else."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        cloud = os.environ.get('OS_CLOUD')
        parser.add_argument(
            '--os-cloud',
            metavar='NAME',
            default=cloud,
            required=not cloud,
            help='an entry of clouds.yaml (default: OS_CLOUD)',
        )
        parser.add_argument(
            'runs',
            metavar='RUN',
            nargs='*',
            help='remove these runs, which may be from another machine '
            '(default: those that were killed on this one)',
        )
        parser.add_argument(
            '--dry-run', action='store_true', help='only list what would go'
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Any]]:
        # Imported late, so that --help works without the extra.
        from os_vif_internalport.bench.cloud import apis
        from os_vif_internalport.bench.cloud import leftovers
        from os_vif_internalport.bench.cloud import runs

        args = parsed_args
        api = apis.connect(args.os_cloud)
        found = apis.retrying()(lambda: list(leftovers.find(api)))
        actions = {}
        for run in dict.fromkeys(each.run for each in found):
            state = runs.state(run)
            is_chosen = run in args.runs if args.runs else state == runs.KILLED
            if state == runs.RUNNING or not is_chosen:
                actions[run] = f'kept: {state}'
                if state == runs.ELSEWHERE:
                    self.app.LOG.warning(
                        '%s began on another machine, and may be running. If '
                        'it is not, name it to remove it',
                        run,
                    )
            elif args.dry_run:
                actions[run] = 'would be removed'
            else:
                leftovers.remove(api, run)
                runs.forget(run)
                actions[run] = 'removed'
        for run in (run for run in args.runs if run not in actions):
            self.app.LOG.warning('The project holds nothing of %r', run)
        return ('run', 'kind', 'id', 'action'), [
            (each.run, each.kind, each.id, actions[each.run]) for each in found
        ]
