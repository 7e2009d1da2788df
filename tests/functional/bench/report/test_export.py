# SPDX-License-Identifier: Apache-2.0
"""``export``, against a real OpenSearch on the lab's own loopback."""

import base64
import dataclasses
import http.server
import os
import pathlib
import re
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time

import fixtures
import requests
import testtools
import trustme

from os_vif_internalport.bench.results import store
from tests.functional.bench.lab import lab
from tests.unit.bench.results import made

URL = 'http://127.0.0.1:9200'
CACHE = os.environ.get('XDG_CACHE_HOME') or pathlib.Path.home() / '.cache'
# tools/install puts it there.
PREFIX = pathlib.Path(CACHE, 'os-vif-internalport', 'opensearch')
LOGIN = 'Basic ' + base64.b64encode(b'me:secret').decode()


class Gateway(http.server.BaseHTTPRequestHandler):
    """Gives OpenSearch TLS and a password, and can hang up or refuse."""

    def do_PUT(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        self.server.requests_left -= 1
        if self.server.requests_left < 0:
            return
        if self.headers['Authorization'] != LOGIN:
            self.send_error(401)
            return
        if status := self.server.refusals.pop(self.command, None):
            self.send_error(status)
            return
        kind = {'Content-Type': self.headers['Content-Type']}
        reply = requests.request(
            self.command, URL + self.path, data=body, headers=kind
        )
        self.send_response(reply.status_code)
        self.end_headers()
        self.wfile.write(reply.content)

    do_POST = do_PUT

    def log_message(self, *arguments):
        pass


class ExportTest(testtools.TestCase):
    def start_opensearch(self):
        home = (PREFIX / 'bin/opensearch').resolve().parents[1]
        (home / 'plugins').mkdir(exist_ok=True)
        # It looks its own name up.
        socket.sethostname('localhost')
        # It refuses to run as root, and root's files may be private.
        state = self.folder / 'opensearch'
        (state / 'home').mkdir(parents=True)
        lab.run('mount', '--bind', PREFIX, state / 'home', check=True)
        home = state / 'home' / home.relative_to(PREFIX.resolve())
        shutil.copytree(home / 'config', state / 'config')
        # Its JVM would log to the home, which it cannot write to.
        options = state / 'config/jvm.options'
        options.write_text(re.sub('.*logs/.*', '', options.read_text()))
        for path in (
            self.folder,
            state,
            state / 'config',
            *(state / 'config').rglob('*'),
        ):
            shutil.chown(path, 'nobody')
        self.server = subprocess.Popen(
            [
                *(home / 'bin/opensearch', '-Ediscovery.type=single-node'),
                *(
                    f'-Epath.{name}={state}/{name}'
                    for name in ('data', 'logs')
                ),
                '-Ecluster.routing.allocation.disk.threshold_enabled=false',
            ],
            user='nobody',
            cwd=state,
            env={
                'PATH': '/usr/bin:/bin',
                'OPENSEARCH_JAVA_OPTS': '-Xms384m -Xmx384m '
                '-XX:TieredStopAtLevel=1',
                'OPENSEARCH_JAVA_HOME': str(state / 'home/lib/jvm'),
                'OPENSEARCH_PATH_CONF': str(state / 'config'),
            },
        )
        self.addCleanup(lab.run, 'umount', '--lazy', state / 'home')
        self.addCleanup(self.server.wait)
        self.addCleanup(self.server.kill)
        for _ in range(600):
            self.assertIsNone(self.server.poll())
            try:
                if requests.get(f'{URL}/_cluster/health').ok:
                    return
            except requests.ConnectionError:
                pass
            time.sleep(0.5)
        self.fail('OpenSearch did not start')

    def start_gateway(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / 'ca.pem')
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert('127.0.0.1').configure_cert(context)
        self.gateway = http.server.HTTPServer(('127.0.0.1', 9243), Gateway)
        self.gateway.socket = context.wrap_socket(self.gateway.socket, True)
        self.gateway.requests_left = 99
        self.gateway.refusals = {}
        threading.Thread(
            target=self.gateway.serve_forever, daemon=True
        ).start()

    def export(self, arguments, status=0, password='secret'):
        done = lab.run(
            *(sys.executable, '-m', 'os_vif_internalport.bench.cmd.main'),
            *('export', '.', *arguments.split()),
            cwd=self.folder,
            env=os.environ
            | {
                'INTERNALPORT_EXPORT_USER': 'me',
                'INTERNALPORT_EXPORT_PASSWORD': password,
            },
        )
        self.assertEqual(status, done.returncode, done.stderr)
        self.assertNotIn(password, done.stderr)
        return done.stdout + done.stderr

    def count(self, index, query='*'):
        reply = requests.get(f'{URL}/{index}/_count', params={'q': query})
        return reply.json()['count']

    # One story, since the server takes long to start.
    @lab.inside
    def test_samples_are_stored_once_and_a_failure_says_how_many(self):
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        result = made.full()
        more = made.series('7', [0.5] * 600)
        store.write(
            dataclasses.replace(result, series=(more, *result.series)),
            self.folder,
        )
        self.assertIn('0 of 612', self.export(f'--url {URL}', 2))
        self.start_opensearch()
        # As one of Elasticsearch's own, for metrics-*-*.
        theirs = {'index_patterns': ['internalport-*'], 'priority': 100}
        template = f'{URL}/_index_template/internalport-bench'
        requests.put(template, json=theirs).raise_for_status()

        self.assertIn('612 new', self.export(f'--url {URL}'))
        self.assertIn('0 new, 612 there before', self.export(f'--url {URL}'))
        self.assertEqual(612, self.count('internalport-bench'))
        self.assertEqual(
            6, self.count('internalport-bench', 'matrix:"neighbours=30"')
        )
        self.assertIn('internalport-*', requests.get(template).text)
        # Without the template, a word of a name would match too.
        self.assertEqual(0, self.count('internalport-bench', 'case:title'))

        numeric = {'mappings': {'properties': {'case': {'type': 'integer'}}}}
        requests.put(f'{URL}/strict', json=numeric).raise_for_status()
        said = self.export(f'--url {URL} --index strict', 2)
        self.assertRegex(said, r'(?s)refused 12.*\[case\].*600 of 612')
        self.assertEqual(600, self.count('strict'))

        self.start_gateway()
        tls = '--url https://127.0.0.1:9243 --index tls'
        self.assertIn('CERTIFICATE_VERIFY_FAILED', self.export(tls, 2))
        tls += ' --ca-file ca.pem'
        self.assertIn('401', self.export(tls, 2, password='wrong'))
        self.gateway.requests_left = 2
        self.assertIn('500 of 612', self.export(tls, 2))
        self.gateway.requests_left = 3
        self.assertIn('112 new, 500 there before', self.export(tls))

        # A key that may only write, and a server that is busy for a moment.
        self.gateway.requests_left = 99
        self.gateway.refusals = {'PUT': 403, 'POST': 429}
        said = self.export(f'{tls} --index modest')
        self.assertRegex(said, '(?s)612 new.*may not install the index')
        self.assertEqual(612, self.count('modest'))

        said = self.export('--url https://me:secret@127.0.0.1:9243', 2)
        self.assertIn('no credentials', said)
        self.useFixture(
            fixtures.EnvironmentVariable(
                'INTERNALPORT_EXPORT_API_KEY', 'two\nhalves'
            )
        )
        self.assertNotIn('halves', self.export(tls, 2))
