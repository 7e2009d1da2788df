# SPDX-License-Identifier: Apache-2.0
"""Gives a firewall driver a cloud's ports and groups, as the agent does."""

import copy
import threading

import eventlet


def tell(driver, cloud, known=None):
    """Given what it was last told, it also hears which groups have changed.

    For that, an iptables driver deletes connections, in the background.
    """
    members = cloud.members()
    with driver.defer_apply():
        for group, rules in cloud.rules.items():
            if known and rules != known.rules.get(group):
                driver.security_group_updated('sg_rule', [group])
            if known and members[group] != known.members().get(group):
                driver.security_group_updated('sg_member', [group])
            driver.update_security_group_rules(group, copy.deepcopy(rules))
        for group, addresses in members.items():
            driver.update_security_group_members(group, addresses)
        for port_id in driver.ports.keys() - cloud.ports.keys():
            driver.remove_port_filter(driver.ports[port_id])
        for port_id in cloud.ports:
            if port_id in driver.ports:
                driver.update_port_filter(cloud.device(port_id))
            else:
                driver.prepare_port_filter(cloud.device(port_id))
        driver.remove_trusted_ports({*driver.trusted_ports} - {*cloud.trusted})
        driver.process_trusted_ports(cloud.trusted)


def source_groups(rules, groups):
    """Return the remote groups that a port of these groups has rules for."""
    its = (rule for group in groups for rule in rules.get(group, ()))
    return sorted({rule.get('remote_group_id') for rule in its} - {None})


def await_conntrack(driver):
    """Return once an iptables driver has deleted what it meant to."""
    done = threading.Event()

    class Last:
        device_info_list, rule = [], {}

        @property
        def remote_ips(self):
            done.set()

    if hasattr(driver, 'ipconntrack'):
        driver.ipconntrack._queue.put(Last())
        while not done.is_set():
            # Up to Neutron 26 the worker is a green thread.
            eventlet.sleep(0.002)
