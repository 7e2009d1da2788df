# SPDX-License-Identifier: Apache-2.0
import pathlib

import fixtures
import testtools

from os_vif_internalport.host import network_managers


class ClaimsTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.root = pathlib.Path(self.useFixture(fixtures.TempDir()).path)

    def claims_with(self, name, text=''):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return ' '.join(network_managers.claims(self.root))

    def test_networkmanager_claims_all_until_it_is_told(self):
        conf = 'etc/NetworkManager/conf.d/ours.conf'
        setting = 'unmanaged-devices += interface-name:qv*,interface-name:qbr*'
        self.assertEqual('', self.claims_with(conf))
        self.assertIn(setting, self.claims_with('run/NetworkManager/pid'))
        self.assertIn(setting, self.claims_with(conf, f'#{setting}'))
        self.assertEqual('', self.claims_with(conf, f'[keyfile]\r\n{setting}'))

    def test_networkd_claims_what_its_first_matching_file_says(self):
        self.claims_with('run/systemd/netif/state')
        name = 'usr/lib/systemd/network/80-dhcp.network'
        for match, claims in (
            ('Name=en* eth*', False),
            ('Type=ether\nMACAddress=02:00:00:00:00:01', False),
            ('Type=wlan', False),
            ('Name=!qv*', False),
            ('Name=!lo', True),
            ('Name=*', True),
            ('Type=ether', True),
        ):
            said = self.claims_with(name, f'[Match]\n{match}\n')
            self.assertEqual(claims, '80-dhcp.network' in said, match)
        ours = '[Match]\nName=qv* qbr*\n[Link]\nUnmanaged=yes\n'
        self.assertEqual(
            '', self.claims_with('etc/systemd/network/00-ours.network', ours)
        )
