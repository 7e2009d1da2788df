---
features:
  - |
    The report of the quickstart, and of any ``internalport-bench fabrics
    --neighbours``, opens with the firewalls by the number of ports.
    ``internalport-bench report`` draws an earlier result in the same way.
  - |
    ``internalport-bench import`` reads netperf's output selectors (``-o``,
    ``-O`` and ``-k``), and Windows pings in languages that translate the units
    or the commas, such as Russian and Japanese.
upgrade:
  - |
    The extras ``bench`` and ``cloud`` need charset-normalizer 3.4.4,
    keystoneauth1 5.8.0 and SciPy 1.11.1, or later.
fixes:
  - |
    ``internalport-bench run --os-cloud`` and ``cleanup`` work with openstacksdk
    4.0 to 4.13. A request times out after 120 s, unless ``clouds.yaml`` has an
    ``api_timeout``. A lost connection no longer ends the wait for a server or
    the clean-up, and a soft-deleted server is not waited for.
  - |
    ``internalport-bench import --case`` shows the case's name in its table, in
    place of the names of all its files.
