# One control plane and two workers, of both families. `make demo` builds this in a lab.
name: mixed
kubernetes: 1.34.3
ssh: {user: ubuntu}
control_planes:
  cp1: 192.0.2.11
workers:
  w1: 192.0.2.21
  w2:
    address: 192.0.2.22
    ssh: {user: centos}
    os: centos  # only tells the lab what to start; real hosts are detected
