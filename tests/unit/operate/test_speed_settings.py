# SPDX-License-Identifier: Apache-2.0
import pathlib

import fixtures
import testtools

from os_vif_internalport import exception
from os_vif_internalport.operate import speed_settings


class TestOptions(testtools.TestCase):
    def options(self, *texts):
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        for number, text in enumerate(texts):
            (folder / str(number)).write_text(text)
        files = sorted(map(str, folder.iterdir()))
        return dict(speed_settings.options('neutron', files))

    def test_only_listed_options_are_taken_and_the_last_counts(self):
        self.assertEqual(
            {
                'neutron.DEFAULT.api_workers': '0',
                'neutron.DEFAULT.debug': '$transport_url',
                'neutron.ovs.datapath_type': 'netdev',
                'neutron.uwsgi.processes': '2',
            },
            self.options(
                '[DEFAULT]\napi_workers = 8\ntransport_url = rabbit://a:pw@b\n'
                'debug = $transport_url\n[database]\nconnection = pw\n',
                '[DEFAULT]\napi_workers = 0\n[OVS]\ndatapath_type = netdev\n',
                '[uwsgi]\nprocesses = 2\n',
            ),
        )

    def test_a_broken_line_is_named_but_not_quoted(self):
        error = self.assertRaises(
            exception.Error, self.options, '[a]\nhunter2'
        )
        self.assertIn('0:2: ', str(error))
        self.assertNotIn('hunter2', str(error))
