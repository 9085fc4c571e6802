# Three control planes behind a virtual IP, which also run pods, and a worker.
name: available
kubernetes: 1.34.3
ssh: {user: ubuntu}
endpoint: {vip: 192.0.2.10}  # a spare address on the control planes' network
schedule_on_control_planes: true
control_planes:
  cp1: 192.0.2.11
  cp2: {address: 192.0.2.12, ssh: {user: centos}, os: centos}
  cp3: 192.0.2.13
workers:
  w1: {address: 192.0.2.21, ssh: {user: centos}, os: centos}
