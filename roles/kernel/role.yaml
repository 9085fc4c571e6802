description: Loads the kernel modules and sets the kernel parameters that pods need.
steps:
  - module: overlay
  - module: {name: br_netfilter, provides: /proc/sys/net/bridge}
  - sysctl: {name: "{{ item }}", value: 1}
    for_each: [net.ipv4.ip_forward, net.bridge.bridge-nf-call-iptables, net.bridge.bridge-nf-call-ip6tables]
  - sysctl: {name: fs.may_detach_mounts, value: 1}
    when: facts.kernel is startingwith("3.10.")
