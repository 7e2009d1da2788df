---
features:
  - |
    A report opens with stock against ours as bars, and a verdict that tells
    noise from failure. It shows each pair's figures and percentiles of latency.
  - |
    ``internalport-bench import`` reads iperf3's ``--bidir``, ``--json-stream``
    and logs of several runs, netperf's stream tests, the pings of Windows, the
    BSDs and other languages, UTF-16, and ``rally task results``. ``--case``
    pools repeats as rounds.
upgrade:
  - |
    ``result.json`` is written in format version 3. Files of versions 1 and 2
    open unchanged.
  - |
    ``import`` refuses files from which it gave a figure that could be wrong.
    For UDP from an iperf3 client before 3.11, import the server's output, or
    add ``--get-server-output``. For parallel streams in iperf 2.1.8's CSV, add
    ``--interval``. Import UDP runs with ``--omit`` again.
  - |
    ``compare`` exits 1 when more pings are lost, and 2 when it cannot tell
    which imported files belong together: give them the same names. It uses
    Welch's test, whose intervals are wider for few rounds.
  - |
    A new result moves the reports beside it to ``junit.xml.1`` and the like.
    ``report`` no longer writes beside another ``result.json``: for
    ``result.1.json``, name a directory with ``--output``.
  - |
    ``export`` names its index template ``os-vif-internalport-INDEX``. The one
    named ``INDEX``, from an earlier export, can be deleted.
fixes:
  - |
    ``export`` works with credentials that may only write, waits for a busy
    server, and no longer collides with Elasticsearch's own templates.
  - |
    Two commands that write to one directory no longer lose a result, and a
    full disk leaves the earlier reports whole.
  - |
    A scenario may have the key ``file_name``, and a pattern in an SLA can no
    longer hang ``validate``.
