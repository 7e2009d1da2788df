---
features:
  - |
    The metrics in ``bpf_metrics_file`` name each port by its id, and cover the
    connection table's fill and the time of an apply. ``etc/grafana`` has a
    dashboard, and ``etc/prometheus/alerts.yaml`` warns of a table that is
    nearly full.
  - |
    ``internalport advise`` says what ``bpf_hybrid`` would gain, and has figures
    on a host that runs it.
upgrade:
  - |
    ``internalport_bpf_drops_total`` and ``internalport_bpf_refused_rules`` have
    the label ``port`` beside ``tap``. Queries by ``tap`` work as before, but
    Prometheus starts new series.
