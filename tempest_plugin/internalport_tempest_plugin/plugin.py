# SPDX-License-Identifier: Apache-2.0
"""Tempest's entry point."""

import pathlib

from oslo_config import cfg
from tempest import config
from tempest.test_discover import plugins

from internalport_tempest_plugin import options

_PACKAGE = pathlib.Path(__file__).parent


class InternalPortTempestPlugin(plugins.TempestPlugin):  # type: ignore[misc]
    def load_tests(self) -> tuple[str, str]:
        return str(_PACKAGE / 'tests'), str(_PACKAGE.parent)

    def register_opts(self, conf: cfg.ConfigOpts) -> None:
        config.register_opt_group(conf, options.GROUP, options.OPTS)

    def get_opt_lists(self) -> list[tuple[str, list[cfg.Opt]]]:
        return options.list_opts()
