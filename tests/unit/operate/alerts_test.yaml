# SPDX-License-Identifier: Apache-2.0
#
# For "promtool test rules". A case without exp_alerts expects none.
---
rule_files:
  - ../../../etc/prometheus/alerts.yaml
tests:
  - name: a new port is unfiltered for a moment, and a broken one for longer
    interval: 1m
    input_series:
      - series: internalport_ports{instance="host", health="unfiltered"}
        values: 0 1 1 0 0 1x10
      - series: internalport_ports{instance="host", health="miswired"}
        values: 0 1 1 0 0 1x10
      - series: internalport_ports{instance="host", health="healthy"}
        values: 9x15
    alert_rule_test:
      - alertname: InternalPortUnfiltered
        eval_time: 2m
      - alertname: InternalPortUnhealthy
        eval_time: 6m
      - alertname: InternalPortUnfiltered
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: host, health: unfiltered, severity: critical}
            exp_annotations:
              summary: A port on host is open
              description: Run "internalport status" there, which says why.
      - alertname: InternalPortUnhealthy
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: host, health: miswired, severity: warning}
            exp_annotations:
              summary: A port on host is miswired
              description: Run "internalport status" there.

  - name: one failed repair passes, and repeated ones do not
    interval: 1m
    input_series:
      - series: internalport_repairs_total{instance="host", outcome="failed"}
        values: 0 1x9 2+6x10
    alert_rule_test:
      - alertname: InternalPortRepairFailing
        eval_time: 7m
      - alertname: InternalPortRepairFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {instance: host, outcome: failed, severity: critical}
            exp_annotations:
              summary: A guest on host is cut off
              description: The log of nova-compute says why it cannot be rewired.

  - name: the heartbeat stops
    interval: 1m
    input_series:
      - series: internalport_watcher_heartbeat_timestamp_seconds{instance="host"}
        values: 0+60x10 600x10
    alert_rule_test:
      - alertname: InternalPortWatcherSilent
        eval_time: 14m
      - alertname: InternalPortWatcherSilent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: host, severity: critical}
            exp_annotations:
              summary: Nothing mends the ports on host
              description: Is nova-compute running, and does OVSDB answer?

  - name: the firewall falls back to the flat rules
    interval: 1m
    input_series:
      - series: internalport_firewall{instance="host", layout="flat"}
        values: 0x20 1x20
    alert_rule_test:
      - alertname: InternalPortFirewallFlat
        eval_time: 20m
      - alertname: InternalPortFirewallFlat
        eval_time: 38m
        exp_alerts:
          - exp_labels: {instance: host, layout: flat, severity: warning}
            exp_annotations:
              summary: The firewall on host is not indexed
              description: Security groups hold. "internalport check" says why.

  - name: a host has no chains, at first because it has no ports
    interval: 1m
    input_series:
      - series: internalport_firewall{instance="host", layout="missing"}
        values: 1x20
      - series: internalport_ports{instance="host", health="healthy"}
        values: 0x10 3x10
    alert_rule_test:
      - alertname: InternalPortFirewallMissing
        eval_time: 10m
      - alertname: InternalPortFirewallMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: host, layout: missing, severity: critical}
            exp_annotations:
              summary: iptables on host has no rule of Neutron's
              description: Restart the agent, unless it uses another iptables.

  - name: one reload passes, and endless repairs do not
    interval: 1m
    input_series:
      - series: internalport_repairs_total{instance="host", outcome="rewired"}
        values: 0 100x30 101+5x30
    alert_rule_test:
      - alertname: InternalPortRepairsRecur
        eval_time: 25m
      - alertname: InternalPortRepairsRecur
        eval_time: 58m
        exp_alerts:
          - exp_labels: {instance: host, outcome: rewired, severity: warning}
            exp_annotations:
              summary: Something keeps unwiring ports on host
              description: Look for a network manager, or a crashing Open vSwitch.

  - name: the BPF firewall loses its agent for a restart, and then for good
    interval: 1m
    input_series:
      - series: internalport_firewall_lapse{instance="host", reason="no-heartbeat"}
        values: 0 1 1 0 1x10
      - series: internalport_firewall_lapse{instance="host", reason="superseded"}
        values: 0x9 1x5
    alert_rule_test:
      - alertname: InternalPortFirewallDown
        eval_time: 2m
      - alertname: InternalPortFirewallDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: host, reason: no-heartbeat, severity: critical}
            exp_annotations:
              summary: No change of rules takes effect on host
              description: Is Neutron's agent running, and its privsep daemon?
      - alertname: InternalPortFirewallSuperseded
        eval_time: 11m
      - alertname: InternalPortFirewallSuperseded
        eval_time: 14m
        exp_alerts:
          - exp_labels: {instance: host, reason: superseded, severity: critical}
            exp_annotations:
              summary: Old BPF rules are still in force on host
              description: The agent has another driver. Run "internalport leave".

  - name: a port of the BPF firewall is filtered, but not as Neutron means
    interval: 1m
    input_series:
      - series: internalport_ports{instance="host", health="closed"}
        values: 1x10
      - series: internalport_ports{instance="host", health="refused"}
        values: 1x10
      - series: internalport_ports{instance="host", health="stale"}
        values: 1x10
      - series: internalport_ports{instance="host", health="table-full"}
        values: 1x10
    alert_rule_test:
      - alertname: InternalPortUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: host, health: closed, severity: warning}
            exp_annotations:
              summary: A port on host is closed
              description: Run "internalport status" there.
          - exp_labels: {instance: host, health: refused, severity: warning}
            exp_annotations:
              summary: A port on host is refused
              description: Run "internalport status" there.
          - exp_labels: {instance: host, health: stale, severity: warning}
            exp_annotations:
              summary: A port on host is stale
              description: Run "internalport status" there.
          - exp_labels: {instance: host, health: table-full, severity: warning}
            exp_annotations:
              summary: A port on host is table-full
              description: Run "internalport status" there.

  - name: a burst of connections passes, and a table that stays full does not
    interval: 1m
    input_series:
      - series: internalport_bpf_port_connections{instance="host", port="a", tap="tapa"}
        values: 0 990 990 0 0 810x10
      - series: internalport_bpf_port_connections{instance="host", port="b", tap="tapb"}
        values: 790x15
      - series: internalport_bpf_port_connections{instance="big", port="c", tap="tapc"}
        values: 990x15
      - series: internalport_bpf_port_connections_limit{instance="host"}
        values: 1000x15
      - series: internalport_bpf_port_connections_limit{instance="big"}
        values: 2000x15
      - series: internalport_bpf_host_connections{instance="host"}
        values: 790 1780 1780 790 790 1600x10
      - series: internalport_bpf_host_connections{instance="big"}
        values: 990x15
      - series: internalport_bpf_host_connections_limit{instance="host"}
        values: 2600x15
      - series: internalport_bpf_host_connections_limit{instance="big"}
        values: 2000x15
    alert_rule_test:
      - alertname: InternalPortTableNearlyFull
        eval_time: 7m
      - alertname: InternalPortHostTableNearlyFull
        eval_time: 7m
      - alertname: InternalPortTableNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: host, port: a, tap: tapa, severity: warning}
            exp_annotations:
              summary: Port a is near its limit of connections
              description: >-
                Run "internalport connections --port a" on host, or raise
                bpf_connections_per_port.
      - alertname: InternalPortHostTableNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: host, severity: warning}
            exp_annotations:
              summary: The connection table on host is filling up
              description: >-
                Move its busiest guests, or raise bpf_connections_per_host.
