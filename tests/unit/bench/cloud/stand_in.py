# SPDX-License-Identifier: Apache-2.0
"""As much of Keystone, Glance, Nova and Neutron as a run calls, on loopback.

The real SDK talks to it, in any release, and it can be made to fail. Whether
a real cloud takes the requests is for tests/cloud to say.
"""

import collections
from http import server
import json
import threading
import urllib.parse
import uuid

import fixtures

PROJECT = 'project'
#: Faults that are no status: the connection is closed, or left silent.
DROP, HANG = 'drop', 'hang'

_VERSIONS = {'compute': 'v2.1', 'network': 'v2.0', 'image': 'v2'}
_KEYS = {'os-keypairs': 'keypairs', 'os-server-groups': 'server_groups'}
_INTERFACE = 'network:router_interface'


class Cloud(fixtures.Fixture):
    def _setUp(self):
        self.things = collections.defaultdict(dict)
        self.deletes_softly = False
        #: The faults of the next requests, by how their lines start.
        self.faults = {}
        self.add('images', id='guest', name='guest')
        self.add('flavors', id='small', name='small', vcpus=1, ram=64)
        self.add('networks', name='public', **{'router:external': True})
        self.ended = threading.Event()
        listener = server.ThreadingHTTPServer(('127.0.0.1', 0), _Handler)
        listener.cloud = self
        self.url = f'http://127.0.0.1:{listener.server_port}'
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        self.addCleanup(listener.server_close)
        self.addCleanup(listener.shutdown)
        self.addCleanup(self.ended.set)

    def clouds_yaml(self, **more):
        auth = {
            'auth_url': f'{self.url}/identity/v3',
            'user_id': 'member',
            'password': 'none',
            'project_id': PROJECT,
        }
        own = {'auth_type': 'v3password', 'auth': auth, **more}
        return json.dumps({'clouds': {'mine': own}})

    def add(self, kind, **fields):
        thing = {'id': uuid.uuid4().hex, 'project_id': PROJECT, **fields}
        self.things[kind][thing['id']] = thing
        return thing

    def listed(self, kind):
        things = self.things[kind].values()
        return [t for t in things if t.get('status') != 'SOFT_DELETED']

    def count(self):
        counts = {kind: len(self.listed(kind)) for kind in self.things}
        return {kind: count for kind, count in counts.items() if count}

    def fault_of(self, line):
        for start, faults in self.faults.items():
            if line.startswith(start) and faults:
                return faults.pop(0)
        return None

    def answer(self, method, url, body):
        """Return a body, or the status of a refusal."""
        parts = urllib.parse.urlsplit(url)
        service, *path = parts.path.strip('/').split('/')
        if service == 'identity':
            return self._token()
        if len(path) < 2:
            return self._versions(service)
        kind, *rest = path[1:]
        kind = _KEYS.get(kind, kind.replace('-', '_'))
        if kind == 'os_availability_zone':
            zone = {'zoneName': 'nova', 'zoneState': {'available': True}}
            return {'availabilityZoneInfo': [zone]}
        if kind == 'limits':
            return {'limits': {'absolute': {'maxTotalInstances': 2}}}
        if method == 'POST':
            return {kind[:-1]: self._create(kind, body[kind[:-1]])}
        if rest in ([], ['detail']):
            return self._list(kind, dict(urllib.parse.parse_qsl(parts.query)))
        if not (thing := self.things[kind].get(rest[0])):
            return 404
        if method == 'PUT':
            return self._act(thing, rest[1], body)
        if method == 'DELETE':
            return self._delete(kind, thing)
        return thing if kind == 'images' else {kind[:-1]: thing}

    def _token(self):
        catalog = [
            {
                'type': service,
                'endpoints': [
                    {'interface': 'public', 'url': f'{self.url}/{service}'}
                ],
            }
            for service in _VERSIONS
        ]
        token = {'expires_at': '2999-01-01T00:00:00Z', 'catalog': catalog}
        return {'token': token | {'project': {'id': PROJECT}}}

    def _versions(self, service):
        name = _VERSIONS[service]
        link = {'rel': 'self', 'href': f'{self.url}/{service}/{name}/'}
        version = {'id': name, 'status': 'CURRENT', 'links': [link]}
        if service == 'compute':
            version |= {'min_version': '2.1', 'version': '2.95'}
        return {'versions': [version]}

    def _create(self, kind, fields):
        more = {
            'keypairs': {'id': fields.get('name')},
            'ports': {'fixed_ips': [{'ip_address': '198.51.100.9'}]},
            'floatingips': {'floating_ip_address': '203.0.113.9'},
            'servers': {'status': 'ACTIVE', 'hostId': uuid.uuid4().hex},
        }
        thing = self.add(kind, **fields | more.get(kind, {}))
        # These go with their network or group.
        if kind in ('subnets', 'security_group_rules'):
            self.things[kind].clear()
        return thing

    def _list(self, kind, query):
        found = self.listed(kind)
        if 'device_id' in query:
            owner = query['device_id']
            found = [each for each in found if each.get('device_id') == owner]
        if 'router:external' in query:
            found = [each for each in found if 'router:external' in each]
        if kind == 'keypairs':
            found = [{'keypair': each} for each in found]
        return {kind: found}

    def _act(self, thing, action, body):
        if action == 'add_router_interface':
            if list(body) != ['subnet_id']:
                return 400
            self.add('ports', device_id=thing['id'], device_owner=_INTERFACE)
        if action == 'remove_router_interface':
            self.things['ports'].pop(body['port_id'])
        return body

    def _delete(self, kind, thing):
        if any(
            p.get('device_id') == thing['id'] for p in self.listed('ports')
        ):
            return 409
        if kind == 'servers' and self.deletes_softly:
            thing['status'] = 'SOFT_DELETED'
        else:
            del self.things[kind][thing['id']]
        return {}


class _Handler(server.BaseHTTPRequestHandler):
    def respond(self):
        cloud = self.server.cloud
        sent = self.rfile.read(int(self.headers.get('Content-Length', 0)))
        fault = cloud.fault_of(self.requestline)
        if fault == HANG:
            cloud.ended.wait()
        if fault in (DROP, HANG):
            return
        body = json.loads(sent or 'null')
        answer = fault or cloud.answer(self.command, self.path, body)
        is_refusal = isinstance(answer, int)
        content = json.dumps({} if is_refusal else answer).encode()
        self.send_response(answer if is_refusal else 200)
        self.send_header('Content-Type', 'application/json')
        self.send_header('Content-Length', str(len(content)))
        self.send_header('X-Subject-Token', 'token')
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass
