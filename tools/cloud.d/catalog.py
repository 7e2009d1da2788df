# SPDX-License-Identifier: Apache-2.0
"""Tell Keystone of the services, and of the account that they share."""

import openstack

ENDPOINTS = {
    'compute': 'http://compute1:8774/v2.1',
    'image': 'http://compute1:9292',
    'network': 'http://compute1:9696',
    'placement': 'http://compute1:8778',
}


def main():
    identity = openstack.connect().identity

    project = identity.create_project(name='service', domain_id='default')
    user = identity.create_user(
        name='service', password='secret', domain_id='default'
    )
    for name in ('admin', 'service'):
        role = identity.find_role(name)
        identity.assign_project_role_to_user(project, user, role)

    for kind, url in ENDPOINTS.items():
        service = identity.create_service(name=kind, type=kind)
        for interface in ('public', 'internal'):
            identity.create_endpoint(
                service_id=service.id,
                interface=interface,
                region_id='RegionOne',
                url=url,
            )


if __name__ == '__main__':
    main()
