# SPDX-License-Identifier: Apache-2.0
#
# It keeps to macros that any rpm has, but for python3, python3_sitelib and
# _unitdir, so that the tests can build it on Debian.

%global sname os-vif-internalport
%global policy %{_datadir}/selinux/packages/targeted/%{sname}.pp
%global drop_ins %{_unitdir}/neutron-openvswitch-agent.service.d
%define pbr_version %(echo '%{version}' | tr '~' .)

# The objects are BPF: the same on each architecture, and unknown to strip.
%global _binaries_in_noarch_packages_terminate_build 0
%global __brp_strip %{nil}
%global __brp_strip_comment_note %{nil}
%global __brp_strip_lto %{nil}
%global __brp_strip_static_archive %{nil}

# The list below has RDO's names, whatever their metadata say.
%{?python_disable_dependency_generator}

Name:           python-%{sname}
# packaging/build fills this in.
Version:        0
Release:        1%{?dist}
Summary:        A faster hybrid plug for OpenStack compute hosts
License:        Apache-2.0
Source0:        %{sname}-%{version}.tar.gz
BuildArch:      noarch

BuildRequires:  make
BuildRequires:  python3-devel
BuildRequires:  python3-pbr
BuildRequires:  python3-setuptools
BuildRequires:  selinux-policy-devel
BuildRequires:  systemd-rpm-macros

%global about %{expand:
Two firewall drivers for Neutron's Open vSwitch agent, one with indexed
iptables rules and one in BPF, and a Nova driver that joins a guest's bridge to
Open vSwitch by an internal port. Nothing changes until a driver is selected in
the service's settings.}

%description %{about}

%package -n python3-%{sname}
Summary:        %{summary}
Requires:       iproute
Requires:       iptables
Requires:       libbpf
Requires:       python3-cliff >= 4.2.0
Requires:       python3-netaddr >= 0.8.0
Requires:       python3-openvswitch >= 2.17.0
Requires:       python3-os-vif >= 3.1.0
Requires:       python3-oslo-config >= 2:9.1.1
Requires:       python3-oslo-log >= 5.0.0
Requires:       python3-oslo-privsep >= 3.1.0
Requires:       python3-ovsdbapp >= 2.2.1
Requires:       python3-pbr >= 5.11.1
Requires:       python3-prometheus_client >= 0.14.1
Requires:       python3-psutil >= 5.9.4
Requires:       python3-pyroute2 >= 0.7.3
Requires:       python3-tenacity >= 6.3.1
Requires:       (%{sname}-selinux = %{version}-%{release} if selinux-policy-targeted)

%description -n python3-%{sname} %{about}

%package -n %{sname}-selinux
Summary:        SELinux booleans for the firewall drivers of %{sname}
Requires(post): policycoreutils
Requires(post): selinux-policy-targeted
Requires(postun): policycoreutils

%description -n %{sname}-selinux
The booleans os_vif_internalport_indexed and os_vif_internalport_bpf, which let
Neutron's agent run the firewall driver of that kind. Both start off.

%prep
%setup -q -n %{sname}-%{version}

%build
# The committed objects stay. They are those that the tests have judged, and
# none has run on what EL's compiler makes.
PBR_VERSION=%{pbr_version} %{python3} setup.py build
make -C packaging/rpm -f %{_datadir}/selinux/devel/Makefile %{sname}.pp

%install
PBR_VERSION=%{pbr_version} %{python3} setup.py install --skip-build \
    --root %{buildroot} --install-lib %{python3_sitelib} \
    --install-scripts %{_bindir}
rm -r %{buildroot}%{python3_sitelib}/os_vif_internalport/bpf/src
install -D -t %{buildroot}%{_libexecdir}/%{sname} \
    packaging/check-removal packaging/rpm/enable-bridge-firewall
install -D -m 644 -t %{buildroot}%{drop_ins} packaging/rpm/10-%{sname}.conf
install -D -m 644 packaging/rpm/%{sname}.pp %{buildroot}%{policy}

%preun -n python3-%{sname}
if [ "$1" -eq 0 ]; then
    %{_libexecdir}/%{sname}/check-removal
fi

%post -n %{sname}-selinux
semodule --store targeted --priority 200 --install %{policy}

%postun -n %{sname}-selinux
if [ "$1" -eq 0 ]; then
    semodule --store targeted --priority 200 --remove %{sname} || :
fi

%files -n python3-%{sname}
%license LICENSE
%doc README.rst etc/prometheus/alerts.yaml etc/grafana/dashboard.json
%{_bindir}/internalport
%{_bindir}/internalport-bench
%{_libexecdir}/%{sname}
%{drop_ins}
%{python3_sitelib}/internalport_tempest_plugin
%{python3_sitelib}/os_vif_internalport
%{python3_sitelib}/os_vif_internalport-*.egg-info

%files -n %{sname}-selinux
%license LICENSE
%{policy}
