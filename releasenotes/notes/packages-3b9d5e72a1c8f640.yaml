---
features:
  - |
    ``packaging/build`` makes a Debian package, or an rpm for RDO. Both refuse
    to be removed from a host that is still switched. The rpm comes with an
    SELinux module, and lets RDO's agent start with ``bpf_hybrid`` on a kernel
    without ``br_netfilter``. It has not been run on an EL host.
  - |
    ``packaging/kolla/template-overrides.j2`` adds the package to Kolla's
    images.
fixes:
  - |
    A build from an archive, without git, no longer leaves out the BPF program
    and the other data files, and works offline with the distribution's pbr.
  - |
    The commands read ``/etc/neutron/agent.conf.d``, as Debian's agent does.
