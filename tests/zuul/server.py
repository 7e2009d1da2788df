# SPDX-License-Identifier: Apache-2.0
"""A Zuul that runs no job, in a temporary folder and on loopback."""

import getpass
import os
import pathlib
import socket
import subprocess
import sysconfig
import time

import fixtures
import requests

# Debian's zookeeper.jar names what it needs, but not all that TLS does.
CLASS_PATH = ':'.join(
    f'/usr/share/java/{name}.jar'
    for name in (
        'zookeeper',
        'netty-buffer',
        'netty-codec',
        'netty-common',
        'netty-handler',
        'netty-resolver',
        'netty-transport',
        'netty-transport-native-unix-common',
    )
)
STARTING_S = 900

# Zuul talks to it only over TLS.
ZOOKEEPER_CONF = """
dataDir={home}/zookeeper
forceSync=no
admin.enableServer=false
secureClientPortAddress=127.0.0.1
secureClientPort={zookeeper_port}
serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
ssl.keyStore.location={home}/both.pem
ssl.trustStore.location={home}/certificate.pem
# A busy machine must not lose its session.
maxSessionTimeout=600000
"""

ZUUL_CONF = """
[zookeeper]
hosts = 127.0.0.1:{zookeeper_port}
session_timeout = 600
tls_ca = {home}/certificate.pem
tls_cert = {home}/certificate.pem
tls_key = {home}/key.pem

[keystore]
password = unused

[database]
dburi = mariadb+pymysql://zuul@localhost/zuul?unix_socket={home}/mariadb.sock

[scheduler]
tenant_config = {tenants}
command_socket = {home}/scheduler.sock

[merger]
git_dir = {home}/merger
command_socket = {home}/merger.sock

[web]
listen_address = 127.0.0.1
port = {web_port}
command_socket = {home}/web.sock

[connection git]
driver = git
baseurl = {projects}
canonical_hostname = git.example.org
"""


def _free_ports():
    with socket.socket() as one, socket.socket() as other:
        for each in (one, other):
            each.bind(('127.0.0.1', 0))
        return one.getsockname()[1], other.getsockname()[1]


class Zuul(fixtures.Fixture):
    """The scheduler, a merger and the API, over a folder of repositories."""

    def __init__(self, tenants, projects):
        self._paths = {'tenants': tenants, 'projects': projects}
        self._daemons = {}

    def _setUp(self):
        self._home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        zookeeper_port, web_port = _free_ports()
        for name, text in ('zoo', ZOOKEEPER_CONF), ('zuul', ZUUL_CONF):
            (self._home / f'{name}.cfg').write_text(
                text.format(
                    home=self._home,
                    zookeeper_port=zookeeper_port,
                    web_port=web_port,
                    **self._paths,
                )
            )
        self._url = f'http://127.0.0.1:{web_port}/api/tenant'
        self._session = requests.Session()
        self._session.trust_env = False
        self.addCleanup(self._session.close)

        self._start_zookeeper()
        self._start_database()
        scripts = sysconfig.get_path('scripts')
        for name in ('scheduler', 'merger', 'web'):
            self._start(name, f'{scripts}/zuul-{name}', '-f', '-c', 'zuul.cfg')

    def _start_zookeeper(self):
        # One certificate serves as the authority's, the server's and ours.
        request = (
            'openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=localhost '
            '-addext subjectAltName=DNS:localhost,IP:127.0.0.1 '
            '-keyout key.pem -out certificate.pem'
        )
        subprocess.run(
            request.split(), cwd=self._home, check=True, capture_output=True
        )
        (self._home / 'both.pem').write_text(
            (self._home / 'key.pem').read_text()
            + (self._home / 'certificate.pem').read_text()
        )
        self._start(
            'zookeeper',
            'java',
            # Optimising would cost more than so short a run gains.
            '-XX:TieredStopAtLevel=1',
            '-XX:-UsePerfData',
            f'--class-path={CLASS_PATH}',
            'org.apache.zookeeper.server.ZooKeeperServerMain',
            self._home / 'zoo.cfg',
        )

    def _start_database(self):
        # To MariaDB, a folder is a database.
        (self._home / 'mariadb/zuul').mkdir(parents=True)
        self._start(
            'mariadb',
            '/usr/sbin/mariadbd',
            '--no-defaults',
            '--skip-grant-tables',
            '--skip-networking',
            '--innodb-flush-method=nosync',
            f'--user={getpass.getuser()}',
            f'--datadir={self._home}/mariadb',
            f'--socket={self._home}/mariadb.sock',
        )
        self._wait('MariaDB', (self._home / 'mariadb.sock').exists)

    def _start(self, name, *command):
        with (self._home / f'{name}.log').open('w') as log:
            daemon = subprocess.Popen(
                command,
                cwd=self._home,
                env={'HOME': self._home, 'PATH': os.environ['PATH']},
                stdout=log,
                stderr=log,
            )
        self._daemons[name] = daemon
        self.addCleanup(daemon.wait)
        # Nothing that they hold is worth an orderly stop.
        self.addCleanup(daemon.kill)

    def _wait(self, what, is_ready):
        deadline = time.monotonic() + STARTING_S
        while not is_ready():
            for name, daemon in self._daemons.items():
                if daemon.poll() is not None:
                    raise RuntimeError(f'{name} exited:\n{self.log(name)}')
            if time.monotonic() > deadline:
                logs = '\n'.join(map(self.log, self._daemons))
                raise TimeoutError(f'{what} did not start:\n{logs}')
            time.sleep(0.5)

    def log(self, name):
        return (self._home / f'{name}.log').read_text()

    def _wait_for(self, tenant):
        def is_loaded():
            try:
                answer = self._session.get(f'{self._url}/{tenant}/pipelines')
            except requests.ConnectionError:
                return False
            # Until then it is 204.
            return answer.status_code == requests.codes.ok

        self._wait(f'The tenant {tenant}', is_loaded)

    def get(self, tenant, path):
        self._wait_for(tenant)
        answer = self._session.get(f'{self._url}/{tenant}/{path}')
        answer.raise_for_status()
        return answer.json()
