# SPDX-License-Identifier: Apache-2.0
"""Sends a result to OpenSearch or Elasticsearch, a document a sample."""

from collections.abc import Iterator
import dataclasses
import hashlib
import itertools
import json
import os
import re
from typing import Any
import urllib.parse

import requests
import tenacity

from os_vif_internalport.bench.results import model

USER, PASSWORD, API_KEY = (
    f'INTERNALPORT_EXPORT_{name}' for name in ('USER', 'PASSWORD', 'API_KEY')
)

_BATCH = 500
_TIMEOUT_S = 60
# Elasticsearch refuses two templates of one priority for the same index,
# and keeps those up to 500 for itself.
_PRIORITY = 501
_NO_TEMPLATE = (
    'These credentials may not install the index template. Unless it is '
    'there already, the server guesses the types of the fields.'
)
_LOOPBACK = ('localhost', '127.0.0.1', '::1')
_MAPPINGS = {
    # Names are matched whole, and never taken for dates.
    'date_detection': False,
    'dynamic_templates': [
        {
            'names': {
                'match_mapping_type': 'string',
                'mapping': {'type': 'keyword', 'ignore_above': 1024},
            }
        }
    ],
    'properties': {
        '@timestamp': {'type': 'date'},
        'value': {'type': 'double'},
        'round': {'type': 'integer'},
        'concurrency': {'type': 'integer'},
    },
}


class ExportError(Exception):
    """The message says why, and what was stored until then."""


class _ForbiddenError(ExportError):
    pass


class _BusyError(ExportError):
    pass


_patiently = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(_BusyError),
    wait=tenacity.wait_exponential(multiplier=0.5, max=30),
    stop=tenacity.stop_after_attempt(8),
    reraise=True,
)


@dataclasses.dataclass
class Tally:
    total: int
    created: int = 0
    present: int = 0
    refusals: list[str] = dataclasses.field(default_factory=list)
    note: str = ''

    def __str__(self) -> str:
        return (
            f'{self.created + self.present} of {self.total} documents are '
            f'stored: {self.created} new, {self.present} there before'
        )


def send(
    result: model.Result, url: str, index: str, verify: bool | str = True
) -> Tally:
    """``verify`` is False, True, or a file of certificate authorities."""
    tally = Tally(sum(len(series.samples) for series in result.series))
    if not tally.total:
        raise ExportError('the result holds no measurement')
    if not re.fullmatch(r'[a-z0-9][a-z0-9._-]{0,200}', index):
        raise ExportError(
            f'the index {index!r} should be lower-case letters, digits, '
            '".", "_" and "-"'
        )
    server = _Server(url, verify)
    doubt = ''
    try:
        try:
            _patiently(_put_template, server, index)
        except _ForbiddenError:
            tally.note = _NO_TEMPLATE
        documents = _documents(result)
        while batch := list(itertools.islice(documents, _BATCH)):
            doubt = f', and up to {len(batch)} more may be'
            _patiently(_store, server, index, batch, tally)
    except ExportError as error:
        raise ExportError(
            f'{error}\n{tally}{doubt}. It is safe to send again.'
        ) from None
    if refusals := tally.refusals:
        raise ExportError(
            f'the server refused {len(refusals)}, the first for '
            f'{refusals[0]}\n{tally}. It is safe to send again.'
        )
    return tally


def _put_template(server: '_Server', index: str) -> None:
    # Under the index's own name, it could replace one of the server's.
    server.call(
        'PUT',
        f'_index_template/os-vif-internalport-{index}',
        json={
            'index_patterns': [index],
            'priority': _PRIORITY,
            'template': {'mappings': _MAPPINGS},
        },
    )


def _documents(result: model.Result) -> Iterator[tuple[str, dict[str, Any]]]:
    host = dataclasses.asdict(result.host) if result.host else {}
    host.pop('offloads', None)
    common = {
        '@timestamp': result.created.isoformat(),
        'command': result.command,
        'title': result.title,
        'partial': result.partial,
        'host': host,
        'settings': [f'{s.name}={s.value}' for s in result.settings],
    }
    matrix = {
        case.name: [f'{s.name}={s.value}' for s in case.settings]
        for case in result.cases
    }
    for series in result.series:
        cell = series.cell
        for sample in series.samples:
            own = {
                'case': cell.case,
                'path': cell.path,
                'concurrency': cell.concurrency,
                'measure': cell.measure.name,
                'round': sample.round,
                'value': sample.value,
            }
            # A sample keeps this id in every release, so it is stored once.
            key = json.dumps([common['@timestamp'], *own.values()])
            own |= {
                'unit': cell.measure.unit,
                'higher_is_better': cell.measure.higher_is_better,
                'matrix': matrix.get(cell.case, []),
            }
            yield hashlib.sha256(key.encode()).hexdigest(), common | own


class _Server:
    def __init__(self, url: str, verify: bool | str) -> None:
        if '@' in url or '?' in url:
            raise ExportError(
                f'the URL must hold no credentials: set {USER} and '
                f'{PASSWORD}, or {API_KEY}'
            )
        parts = urllib.parse.urlsplit(url)
        if parts.scheme not in ('http', 'https') or not parts.hostname:
            raise ExportError(f'{url!r} should be like https://HOST:9200')
        self._url, self._verify = url.rstrip('/'), verify
        self._auth: Any = None
        if key := os.environ.get(API_KEY, '').strip():
            # The HTTP library's own complaint would quote the key.
            if not (key.isascii() and key.isprintable()):
                raise ExportError(f'{API_KEY} should be one line of Base64')
            self._auth = _ApiKey(key)
        elif user := os.environ.get(USER):
            self._auth = user.encode(), os.environ.get(PASSWORD, '').encode()
        is_exposed = parts.scheme == 'http' and parts.hostname not in _LOOPBACK
        if (
            verify
            and is_exposed
            and (self._auth or requests.utils.get_netrc_auth(url))
        ):
            raise ExportError(
                'over http the credentials would travel in the clear: use '
                'https, or --insecure'
            )

    def call(self, method: str, path: str, **body: Any) -> Any:
        try:
            reply = requests.request(
                method,
                f'{self._url}/{path}',
                auth=self._auth,
                verify=self._verify,
                timeout=_TIMEOUT_S,
                allow_redirects=False,
                **body,
            )
            if reply.status_code != 200:
                kinds = {403: _ForbiddenError, 429: _BusyError}
                raise kinds.get(reply.status_code, ExportError)(
                    f'{self._url} answered {reply.status_code} '
                    f'{reply.reason}: {reply.text[:300]}'
                )
            return reply.json()
        except requests.JSONDecodeError:
            raise ExportError(f'{self._url} does not answer in JSON') from None
        except requests.exceptions.SSLError as error:
            raise ExportError(
                f'TLS with {self._url} failed, for which --ca-file may help: '
                f'{_root(error)}'
            ) from None
        except OSError as error:
            raise ExportError(
                f'no answer from {self._url}: {_root(error)}'
            ) from None


@dataclasses.dataclass(frozen=True)
class _ApiKey:
    key: str = dataclasses.field(repr=False)

    def __call__(self, request: Any) -> Any:
        request.headers['Authorization'] = f'ApiKey {self.key}'
        return request


def _root(error: BaseException) -> BaseException:
    cause = error.__cause__ or error.__context__
    return _root(cause) if cause else error


def _store(
    server: _Server,
    index: str,
    batch: list[tuple[str, dict[str, Any]]],
    tally: Tally,
) -> None:
    """Leave in the batch only what the server was too busy to take."""
    lines = [
        json.dumps(part)
        for key, document in batch
        for part in ({'create': {'_id': key}}, document)
    ]
    reply = server.call(
        'POST',
        f'{index}/_bulk?refresh=wait_for',
        data='\n'.join([*lines, '']),
        headers={'Content-Type': 'application/x-ndjson'},
    )
    items = reply.get('items', ()) if isinstance(reply, dict) else ()
    if len(items) != len(batch):
        raise ExportError('the server did not account for every document')
    postponed = []
    for (key, document), item in zip(batch, items, strict=True):
        status = item['create']['status']
        tally.created += status == 201
        tally.present += status == 409
        if status == 429:
            postponed.append((key, document))
            reason = item['create']['error']['reason']
        elif status not in (201, 409):
            tally.refusals.append(
                f'{document["case"]}, {document["measure"]}, round '
                f'{document["round"]}: {item["create"]["error"]["reason"]}'
            )
    batch[:] = postponed
    if postponed:
        raise _BusyError(f'the server stays too busy: {reason}')
