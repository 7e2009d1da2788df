# SPDX-License-Identifier: Apache-2.0

"""The ``internalport-bench`` command."""

from __future__ import annotations

from collections.abc import Sequence
import sys

from os_vif_internalport.cmd import app

_COMMANDS = {
    'fabrics': 'os_vif_internalport.bench.cmd.fabrics:Fabrics',
    'run': 'os_vif_internalport.bench.cmd.scenarios:Run',
    'cleanup': 'os_vif_internalport.bench.cmd.cleanup:Cleanup',
    'validate': 'os_vif_internalport.bench.cmd.scenarios:Validate',
    'import': 'os_vif_internalport.bench.cmd.importing:Import',
    'report': 'os_vif_internalport.bench.cmd.results:Report',
    'compare': 'os_vif_internalport.bench.cmd.results:Compare',
    'export': 'os_vif_internalport.bench.cmd.results:Export',
}
_EXTRA_MODULES = (
    *('jinja2', 'jsonschema', 'matplotlib', 'neutron', 'rich', 'scipy'),
    *('simpleeval', 'requests', 'msgspec', 'regex', 'tenacity'),
    *('charset_normalizer', 'keystoneauth1', 'openstack'),
)
_INSTALL_EXTRA = """\
needs the bench extra, which is not installed (no module {module}).
Install it from a clone, or from the repository's URL:
  pip install '/path/to/os-vif-internalport[bench]'
  pip install 'os-vif-internalport[bench] @ git+URL'"""


class Bench(app.App):
    def explain(self, exc: Exception) -> str:
        if isinstance(exc, ModuleNotFoundError):
            module = (exc.name or '').partition('.')[0]
            if module in _EXTRA_MODULES:
                return f'{self.NAME} {_INSTALL_EXTRA.format(module=module)}'
        return super().explain(exc)


def main(argv: Sequence[str] | None = None) -> int:
    if sys.version_info < (3, 11):
        print('internalport-bench needs Python 3.11 or later', file=sys.stderr)
        return app.COULD_NOT_RUN
    description = 'Measure what an OVS internal port gains.'
    return Bench('internalport-bench', description, _COMMANDS).main(argv)


if __name__ == '__main__':
    sys.exit(main())
