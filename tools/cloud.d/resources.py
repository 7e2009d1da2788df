# SPDX-License-Identifier: Apache-2.0
"""Make what a guest needs to boot, and a Tempest workspace that uses it."""

import importlib.resources
import os
import pathlib
import string
import subprocess

import openstack

FLAVORS_MIB = {'small': 192, 'larger': 256}
KEY = pathlib.Path('/root/.ssh/id_ed25519')
HAS_KERNEL_HOST = os.environ['CLOUD_DATAPATH'] == 'kernel'


def create_image(cloud, name, path, disk_format):
    return cloud.image.create_image(
        name,
        data=path.read_bytes(),
        disk_format=disk_format,
        container_format='bare',
        visibility='public',
    )


def create_container_image(cloud):
    path = pathlib.Path('/tmp/container.img')
    build = pathlib.Path(__file__).parents[2] / 'devstack/guest/container'
    subprocess.check_call([build, path, KEY.with_suffix('.pub')])
    image = create_image(cloud, 'container', path, 'raw')
    path.unlink()
    return image


def create_public_network(cloud):
    network = cloud.network.create_network(
        name='public',
        is_router_external=True,
        provider_network_type='flat',
        provider_physical_network='public',
    )
    cloud.network.create_subnet(
        network_id=network.id,
        ip_version=4,
        cidr='203.0.113.0/24',
        is_dhcp_enabled=False,
    )
    return network


def create_private_network(cloud, public):
    network = cloud.network.create_network(name='private')
    subnet = cloud.network.create_subnet(
        network_id=network.id, ip_version=4, cidr='198.51.100.0/24'
    )
    router = cloud.network.create_router(
        name='router',
        external_gateway_info={'network_id': public.id},
        # Tests reach guests from its one namespace, on compute1.
        is_distributed=False,
        is_ha=False,
    )
    subnet6 = cloud.network.create_subnet(
        network_id=network.id,
        ip_version=6,
        cidr='2001:db8:100::/64',
        ipv6_address_mode='slaac',
        ipv6_ra_mode='slaac',
    )
    for each in (subnet, subnet6):
        cloud.network.add_interface_to_router(router, subnet=each.id)


def create_workspace(**ids):
    template = pathlib.Path(__file__).with_name('tempest.conf').read_text()
    etc = pathlib.Path(os.environ['TEMPEST_CONFIG_DIR'])
    etc.mkdir(parents=True)
    (etc / 'tempest.conf').write_text(
        string.Template(template).substitute(ids)
    )
    tempest = importlib.resources.files('tempest')
    (etc.parent / '.stestr.conf').write_text(
        '[DEFAULT]\n'
        f'test_path = {tempest}/test_discover\n'
        f'top_dir = {tempest}\n'
        'group_regex = ([^\\.]*\\.)*\n'
    )


def override_workspace(name):
    target = pathlib.Path(os.environ['TEMPEST_CONFIG_DIR'], 'tempest.conf')
    with (pathlib.Path(__file__).parent / name).open() as settings:
        subprocess.check_call(['crudini', '--merge', target], stdin=settings)


def main():
    cloud = openstack.connect()
    for name, ram_mib in FLAVORS_MIB.items():
        cloud.compute.create_flavor(
            id=name, name=name, ram=ram_mib, vcpus=1, disk=1
        )
    key = KEY.with_suffix('.pub').read_text()
    cloud.compute.create_keypair(name='cloud', public_key=key.strip())
    qcow2 = pathlib.Path(os.environ['CLOUD_CACHE'], 'guest.qcow2')
    image = create_image(cloud, 'guest', qcow2, 'qcow2')
    public = create_public_network(cloud)
    create_private_network(cloud, public)
    create_workspace(image_id=image.id, public_network_id=public.id)
    if HAS_KERNEL_HOST:
        image = create_container_image(cloud)
    subprocess.check_call(
        ['cloud-devstack', 'stack', 'test-config'],
        env=os.environ | {'INTERNALPORT_IMAGE_ID': image.id},
    )
    if HAS_KERNEL_HOST:
        override_workspace('kernel/tempest.conf')


if __name__ == '__main__':
    main()
