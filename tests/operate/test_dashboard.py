# SPDX-License-Identifier: Apache-2.0
"""The dashboard and the alerts, on what Prometheus gets of a real host."""

import itertools
import json
import math
import pathlib
import re
import string
import subprocess

import requests
import yaml

from os_vif_internalport.bpf import metrics
from tests.bpf import cloud as cloud_
from tests.bpf import frames
from tests.operate import test_bpf

ETC = pathlib.Path(__file__).parents[2] / 'etc'
DASHBOARD = json.loads((ETC / 'grafana/dashboard.json').read_text())
# On the lab's own loopback.
EXPORTER, PROMETHEUS = '127.0.0.1:9100', '127.0.0.1:9090'
SCRAPING = {
    'global': {'scrape_interval': '200ms'},
    'scrape_configs': [
        {'job_name': 'node', 'static_configs': [{'targets': [EXPORTER]}]}
    ],
}


def api(path, **parameters):
    with requests.Session() as session:
        session.trust_env = False
        url = f'http://{PROMETHEUS}/api/v1/{path}'
        answer = session.get(url, params=parameters, timeout=30)
    assert answer.ok, f'{parameters}: {answer.text}'
    return answer.json()['data']


def query(expression):
    """Return the labels and the value of each series."""
    found = api('query', query=expression)['result']
    return [(each['metric'], float(each['value'][1])) for each in found]


class DashboardTest(test_bpf.TestCase):
    def start(self, driver, **options):
        (self.folder / 'prometheus.yaml').write_text(json.dumps(SCRAPING))
        self.serve(
            'prometheus-node-exporter',
            f'--web.listen-address={EXPORTER}',
            '--collector.disable-defaults',
            '--collector.textfile',
            f'--collector.textfile.directory={self.folder}',
        )
        self.serve(
            'prometheus',
            f'--web.listen-address={PROMETHEUS}',
            f'--config.file={self.folder}/prometheus.yaml',
            f'--storage.tsdb.path={self.folder}/data',
        )
        self.patch(metrics, 'INTERVAL_S', 0.1)
        path = str(self.folder / 'bpf.prom')
        super().start(driver, bpf_metrics_file=path, **options)

    def serve(self, *argv):
        server = subprocess.Popen([*argv, '--log.level=error'])
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)

    def panels(self, port):
        """Return what each query gives, with Grafana's variables filled in."""
        values = {'instance': '.+', 'port': port, '__rate_interval': '5m'}
        return {
            (panel['title'], target['refId']): query(
                string.Template(target['expr']).substitute(values)
            )
            for panel in DASHBOARD['panels']
            for target in panel['targets']
        }

    def assertGives(self, expression, expected):
        self.assertEqual([expected], [n for _, n in query(expression)])

    def test_each_query_has_data_and_the_figures_are_the_ports(self):
        self.internalport('metrics --output host.prom')
        unallowed = 'internalport_bpf_drops_total{cause="no_rule"}'
        self.eventually(self.assertGives, unallowed, 0)

        for number in range(1, 57):
            self.assertTrue(
                all(map(self.passes, self.talk(number).handshake()))
            )
        for number in range(1, 8):
            self.assertFalse(
                self.passes(self.talk(number, 22).tcp(frames.SYN))
            )
        self.cloud.rules['web'].append(cloud_.rule('ingress', 'pigeon'))
        self.follow()
        applies = 'internalport_bpf_apply_duration_seconds_count'
        self.eventually(self.assertGives, applies, 2)
        self.eventually(self.assertGives, unallowed, 7)
        self.eventually(self.assertGives, 'internalport_bpf_refused_rules', 1)
        self.assertGives('node_textfile_scrape_error', 0)
        self.assertGives('internalport_bpf_host_connections', 56)
        [(labels, _)] = query(unallowed)
        self.assertEqual(
            (self.port.id, self.port.tap), (labels['port'], labels['tap'])
        )

        shown = self.panels(port='')
        for panel, series in shown.items():
            self.assertTrue(series, panel)
            self.assertTrue(all(math.isfinite(n) for _, n in series), panel)
        [(labels, fill)] = shown['Fullest ports', 'A']
        self.assertEqual((self.port.id, 56 / 64), (labels['port'], fill))
        causes = {
            each['cause'] for each, _ in shown['Ports that drop most', 'A']
        }
        # The host itself may solicit a router from qvb at any moment.
        self.assertEqual({'no_rule'}, causes - {'host'})
        for port, count in ((self.port.id[:11], 1), ('another', 0)):
            self.assertEqual(count, len(self.panels(port)['Connections', 'A']))
        variables = {v['name']: v for v in DASHBOARD['templating']['list']}
        series, label = re.fullmatch(
            r'label_values\((.*), (\w+)\)', variables['instance']['query']
        ).groups()
        self.assertEqual(
            [EXPORTER], api(f'label/{label}/values', **{'match[]': series})
        )

        alerts = (ETC / 'prometheus/alerts.yaml').read_text()
        for name in re.findall(r'internalport_\w+', alerts):
            self.assertTrue(query(name), name)
        groups = yaml.safe_load(alerts)['groups']
        rules = itertools.chain(*(group['rules'] for group in groups))
        self.assertEqual(
            ['InternalPortTableNearlyFull'],
            [rule['alert'] for rule in rules if query(rule['expr'])],
        )
