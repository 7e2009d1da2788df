# SPDX-License-Identifier: Apache-2.0
"""A scenario for Rally, whose own ones attach an interface but keep it."""

import time
from typing import Any

from rally import exceptions
from rally.task import atomic
from rally.task import types
from rally.task import validation
from rally_openstack.task import scenario
from rally_openstack.task.scenarios.nova import utils

_POLL_S = 0.25
_TIMEOUT_S = 300


@types.convert(image={'type': 'glance_image'}, flavor={'type': 'nova_flavor'})
@validation.add('required_contexts', contexts=['network'])
@validation.add('required_platform', platform='openstack', users=True)
@scenario.configure(
    name='InternalPort.attach_and_detach',
    platform='openstack',
    context={'cleanup@openstack': ['nova']},
)
class AttachAndDetach(utils.NovaScenario):
    def run(
        self,
        image: str,
        flavor: str,
        guest_boot_seconds: float,
        attaches: int = 1,
        **boot: object,
    ) -> None:
        """Boot a server, give it a second interface, and take that away.

        :param image: the server's image
        :param flavor: the server's flavor
        :param guest_boot_seconds: an uncounted wait, since a guest lets go
            of a device only once it has booted
        :param attaches: how often to do so, for one boot
        :param boot: further arguments for the server
        """
        server = self._boot_server(image, flavor, **boot)
        self.sleep_between(guest_boot_seconds)
        network_id = self.context['tenant']['networks'][0]['id']
        for _ in range(attaches):
            interface = self._attach_interface(server, net_id=network_id)
            self._detach(server, interface.port_id)
        self._delete_server(server)

    def _detach(self, server: Any, port_id: str) -> None:
        with atomic.ActionTimer(self, 'nova.detach_interface'):
            server.interface_detach(port_id)
            deadline = time.monotonic() + _TIMEOUT_S
            while port_id in (i.port_id for i in server.interface_list()):
                if time.monotonic() > deadline:
                    raise exceptions.RallyException(f'{port_id} is attached')
                time.sleep(_POLL_S)
