# SPDX-License-Identifier: Apache-2.0
#
# Neutron's API, as in Browbeat's study of Mitaka against Newton, and the two
# actions of Nova that pass through the plug. The manual has the parameters.
{% set times = times or 2500 %}
{% set concurrency = concurrency or 50 %}
{% set reruns = reruns or 3 %}
{% set servers = servers or 50 %}
{% set server_concurrency = server_concurrency or 5 %}
{% set max_seconds = max_seconds or 30 %}
{% set max_server_seconds = max_server_seconds or 300 %}
{% set guest_boot_seconds = guest_boot_seconds or 30 %}
{% set attaches = attaches or 1 %}
{% set image = image or 'internalport-guest' %}
{% set flavor = flavor or 'm1.tiny' %}

{# Rally's own subnets would name public resolvers. #}
{% set subnet = {'cidr': '198.51.100.0/24', 'dns_nameservers': []} %}
{% set server = {'image': {'name': image}, 'flavor': {'name': flavor}, 'config_drive': true} %}
{% set api = {
  'networks': ('NeutronNetworks.create_and_list_networks', {}),
  'ports': ('NeutronNetworks.create_and_list_ports', {'ports_per_network': 1}),
  'routers': ('NeutronNetworks.create_and_list_routers', {'subnets_per_network': 1, 'subnet_create_args': subnet}),
  'security-groups': ('NeutronSecurityGroup.create_and_list_security_groups', {}),
  'subnets': ('NeutronNetworks.create_and_list_subnets', {'subnets_per_network': 1, 'subnet_create_args': subnet}),
} %}
{% set plug = {
  'boot-and-delete': ('NovaServers.boot_and_delete_server', server),
  'attach-and-detach': ('InternalPort.attach_and_detach', dict(server, guest_boot_seconds=guest_boot_seconds, attaches=attaches)),
} %}
{% set tasks = dict(api, **plug) %}
{% set only = only or tasks %}
---
version: 2
title: os-vif-internalport
subtasks:
{% for rerun in range(reruns) %}
{% for name in only %}
  - title: {{ name }}
    scenario:
      {{ tasks[name][0] }}: {{ tasks[name][1] | tojson }}
    runner:
      constant:
        times: {{ times if name in api else servers }}
        concurrency: {{ concurrency if name in api else server_concurrency }}
    contexts:
      users: {tenants: 1, users_per_tenant: 1}
      quotas:
        neutron:
          {network: -1, port: -1, router: -1, subnet: -1, security_group: -1,
           security_group_rule: -1}
{% if name in plug %}
        nova: {instances: -1, cores: -1, ram: -1}
{% endif %}
{% if name in plug or name == 'ports' %}
      # Rally counts upwards from this prefix, and IPv4 has too few to spare.
      network: {start_cidr: "2001:db8::/64", dns_nameservers: [], router: {}}
{% endif %}
    sla:
      max_seconds_per_iteration: {{ max_seconds if name in api else max_server_seconds }}
      failure_rate: {max: 0}
{% endfor %}
{% endfor %}
