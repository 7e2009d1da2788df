# SPDX-License-Identifier: Apache-2.0
"""With ``bpf_bypass``, routed traffic is faster."""

from tempest import config
from tempest.lib import decorators
from testtools import content

from internalport_tempest_plugin import bypass
from internalport_tempest_plugin import demands
from internalport_tempest_plugin import ratios
from internalport_tempest_plugin import waiting
from internalport_tempest_plugin.tests import base

CONF = config.CONF

_PATH = 'bypass'


@decorators.serial
class BypassTest(base.Scenario):
    @classmethod
    def skip_checks(cls) -> None:
        super().skip_checks()
        if not CONF.internalport.bypass:
            raise cls.skipException('[internalport] bypass is off')

    @decorators.idempotent_id('6f0c2a47-93d1-4b58-a6e2-1c7d84b9f035')
    def test_the_routed_gain(self) -> None:
        [host] = self.compute.pick_hosts(1)
        first, second = self.compute.boot(
            (host, self.project.add_network()),
            (host, self.project.add_network()),
        )
        is_gated = _PATH in CONF.internalport.gated_paths
        if not is_gated and self.links_of(first).userspace_hosts():
            raise self.skipException(
                f'cannot judge the bypass: {host.name} has the userspace '
                'datapath'
            )
        if self.is_routed_elsewhere(first):
            if CONF.internalport.router_host != host.name:
                self.fail(
                    f'the router is not on {host.name}, beside the servers: '
                    'set [internalport] router_host'
                )
            # Each update gives a highly available one its other hosts back.
            self.project.place_router(host.name)
            waiting.until(
                lambda: not self.is_routed_elsewhere(first),
                f'the router is active on {host.name}, beside the servers',
            )

        switch = self.useFixture(bypass.Bypass(first))
        shares = ', '.join(
            f'{switch.confirm(case, first, second):.0%} with {case}'
            for case in (bypass.ON, bypass.OFF)
        )
        self.addDetail('skipped', content.text_content(shares))
        comparison = ratios.Comparison(
            switch.use,
            {'east-west': (first.guest, second.guest)},
            demands.of_bypass('east-west', is_gated=is_gated),
        )
        self.assert_passes(_PATH, comparison, first)
