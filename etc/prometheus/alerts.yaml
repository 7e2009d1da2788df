# SPDX-License-Identifier: Apache-2.0
---
groups:
  - name: internalport
    rules:
      - alert: InternalPortUnfiltered
        expr: internalport_ports{health="unfiltered"} > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: A port on {{ $labels.instance }} is open
          description: Run "internalport status" there, which says why.

      - alert: InternalPortUnhealthy
        expr: internalport_ports{health!~"healthy|unfiltered"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A port on {{ $labels.instance }} is {{ $labels.health }}
          description: Run "internalport status" there.

      - alert: InternalPortRepairFailing
        expr: increase(internalport_repairs_total{outcome="failed"}[3m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A guest on {{ $labels.instance }} is cut off
          description: The log of nova-compute says why it cannot be rewired.

      - alert: InternalPortWatcherSilent
        expr: time() - internalport_watcher_heartbeat_timestamp_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: Nothing mends the ports on {{ $labels.instance }}
          description: Is nova-compute running, and does OVSDB answer?

      - alert: InternalPortFirewallFlat
        expr: internalport_firewall{layout="flat"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The firewall on {{ $labels.instance }} is not indexed
          description: Security groups hold. "internalport check" says why.

      - alert: InternalPortFirewallMissing
        expr: >-
          internalport_firewall{layout="missing"} == 1
          and on (instance) internalport_ports > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: iptables on {{ $labels.instance }} has no rule of Neutron's
          description: Restart the agent, unless it uses another iptables.

      - alert: InternalPortFirewallDown
        expr: internalport_firewall_lapse{reason="no-heartbeat"} == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No change of rules takes effect on {{ $labels.instance }}
          description: Is Neutron's agent running, and its privsep daemon?

      - alert: InternalPortFirewallSuperseded
        expr: internalport_firewall_lapse{reason="superseded"} == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: Old BPF rules are still in force on {{ $labels.instance }}
          description: The agent has another driver. Run "internalport leave".

      - alert: InternalPortRepairsRecur
        expr: increase(internalport_repairs_total{outcome="rewired"}[5m]) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: Something keeps unwiring ports on {{ $labels.instance }}
          description: Look for a network manager, or a crashing Open vSwitch.

      - alert: InternalPortTableNearlyFull
        expr: >-
          internalport_bpf_port_connections / ignoring (port, tap) group_left
          internalport_bpf_port_connections_limit > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Port {{ $labels.port }} is near its limit of connections
          description: >-
            Run "internalport connections --port {{ $labels.port }}" on
            {{ $labels.instance }}, or raise bpf_connections_per_port.

      # Busy ports are refused from 0.75 on, as the rest is kept for others.
      - alert: InternalPortHostTableNearlyFull
        expr: >-
          internalport_bpf_host_connections
          / internalport_bpf_host_connections_limit > 0.6
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The connection table on {{ $labels.instance }} is filling up
          description: >-
            Move its busiest guests, or raise bpf_connections_per_host.
