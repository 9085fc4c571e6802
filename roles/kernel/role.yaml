description: Loads the kernel modules and sets the kernel parameters that pods need.
steps:
  - module: overlay
  - module: {name: br_netfilter, provides: /proc/sys/net/bridge}
  - sysctl: {name: "{{ item }}", value: 1}
    for_each: [net.ipv4.ip_forward, net.bridge.bridge-nf-call-iptables, net.bridge.bridge-nf-call-ip6tables]
  - sysctl: {name: fs.may_detach_mounts, value: 1}
    when: facts.kernel is startingwith("3.10.")
  # A host that forwards ignores routers' advertisements, and would lose its default route.
  - sysctl: {name: "net.ipv6.conf.{{ item | replace('.', '/') }}.accept_ra", value: 2}
    for_each: node.links_that_accept_advertisements
  - sysctl: {name: "net.ipv6.conf.{{ item }}.forwarding", value: 1}
    for_each: [all, default]
    when: '":" in cluster.pods'
  - module: "{{ item }}"
    for_each: [ip_vs, ip_vs_rr, ip_vs_wrr, ip_vs_sh, nf_conntrack]
    when: node.proxy_mode == "ipvs"
