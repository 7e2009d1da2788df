# SPDX-License-Identifier: Apache-2.0
"""Scenario files, made for a test."""

import pathlib

import fixtures
import testtools

from os_vif_internalport.bench.lab.network import layout
from os_vif_internalport.bench.scenario import document
from os_vif_internalport.bench.scenario import reader

LAB = layout.abilities('kernel', 'namespace')
SCENARIO = """\
title: Débit à deux
deployment:
  template: l2.hot
  accommodation: [pair, single_room, compute_nodes: 2]
execution:
  tests:
    - title: TCP
      class: iperf3
      time: 5
      sla:
        - "[type == 'agent'] >> (stats.bandwidth.avg > 100)"
"""
SLA = "[type == 'agent'] >> (stats.bandwidth.avg > 100)"


class TestCase(testtools.TestCase):
    def setUp(self):
        super().setUp()
        folder = self.useFixture(fixtures.TempDir()).path
        self.path = pathlib.Path(folder, 'mine.yaml')

    def read(self, *swaps, more='', bed=LAB, encoding='utf-8', **choices):
        text = SCENARIO + more
        for old, new in zip(swaps[::2], swaps[1::2], strict=True):
            self.assertIn(old, text)
            text = text.replace(old, new)
        self.path.write_bytes(text.encode(encoding))
        return reader.read(str(self.path), bed, reader.Choices(**choices))

    def assertRefused(self, line, cause, *swaps, **options):
        error = self.assertRaises(
            document.ScenarioError, self.read, *swaps, **options
        )
        self.assertRegex(str(error), f'mine.yaml:{line}: .*{cause}')
