# SPDX-License-Identifier: Apache-2.0
"""A server whose queue is full. The functional test has a real server."""

import json
from unittest import mock

import fixtures
import testtools

from os_vif_internalport.bench.report import export
from tests.unit.bench.results import made


class TestBusyServer(testtools.TestCase):
    def send(self, room):
        """Send five samples to a server that takes ``room`` at a time."""
        self.stored = []

        def reply(method, url, data='', **options):
            keys = [json.loads(line) for line in data.splitlines()[::2]]
            self.stored += [key['create']['_id'] for key in keys[:room]]
            busy = {'status': 429, 'error': {'reason': 'the queue is full'}}
            items = [
                {'create': {'status': 201} if at < room else busy}
                for at in range(len(keys))
            ]
            return mock.Mock(status_code=200, json=lambda: {'items': items})

        self.useFixture(fixtures.MockPatch('requests.request', reply))
        self.useFixture(fixtures.MockPatch('time.sleep'))
        result = made.result(made.series('a', range(5)))
        return export.send(result, 'http://127.0.0.1:9200', 'bench')

    def test_only_what_it_postponed_is_sent_again(self):
        tally = self.send(room=2)
        self.assertEqual((5, 0), (tally.created, tally.present))
        self.assertEqual((5, 5), (len(self.stored), len(set(self.stored))))

    def test_one_that_stays_busy_is_given_up_on(self):
        error = self.assertRaises(export.ExportError, self.send, room=0)
        self.assertRegex(str(error), 'the queue is full\n0 of 5')
