# SPDX-License-Identifier: Apache-2.0
"""The cloud's enabled logs, and which of them cover a port."""

from __future__ import annotations

from collections.abc import Iterable
from collections.abc import Mapping
from typing import Any
from typing import NamedTuple


class Log(NamedTuple):
    id: str
    project_id: str | None
    #: ACCEPT, DROP or ALL.
    event: str
    group_id: str | None
    port_id: str | None


class Catalogue:
    def __init__(self, logs: Iterable[Log] = ()) -> None:
        self._by_subject: dict[str | None, list[Log]] = {}
        for log in logs:
            subject = log.port_id or log.group_id or log.project_id
            self._by_subject.setdefault(subject, []).append(log)

    def fields_of(self, port: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the daemon has to know, or nothing if no log has it."""
        groups = port.get('security_groups') or ()
        logs = sorted(
            log
            for subject in (port['device'], *groups, port.get('project_id'))
            if subject
            for log in self._by_subject.get(subject, ())
        )
        # A log that names a port may name a group that the port has left.
        accepting = [
            log
            for log in logs
            if log.event != 'DROP' and log.group_id in (None, *groups)
        ]
        dropping = [log for log in logs if log.event != 'ACCEPT']
        actions = {
            action: [its[0].project_id, [log.id for log in its]]
            for action, its in (('ACCEPT', accepting), ('DROP', dropping))
            if its
        }
        named = {log.group_id for log in accepting}
        logged = [each for each in groups if each in named or None in named]
        return {'logs': actions, 'logged_groups': logged} if actions else {}
