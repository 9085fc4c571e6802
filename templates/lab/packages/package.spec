# Every rpm of the lab: a folder that is already filled, with tags and a file list from make_rpm.
%global _topdir /tmp/rpmbuild
%global _rpmdir %{work}
%global _binary_payload w3.zstdio
%global _build_id_links none

%include %{work}/rpm.tags
Summary: Stand-in for %{name} in the kubewright lab
License: That of the program inside
# The stand-in's rpm database knows none of its libraries.
AutoReqProv: no

%description
%{summary}.

%post
# Users and folders only: as on EL, nothing is started or enabled.
if [ -d /run/systemd/system ]; then
    [ ! -f /usr/lib/sysusers.d/%{name}.conf ] || systemd-sysusers %{name}.conf
    [ ! -f /usr/lib/tmpfiles.d/%{name}.conf ] || systemd-tmpfiles --create %{name}.conf
fi

%files -f %{work}/rpm.files
%defattr(-,root,root)
