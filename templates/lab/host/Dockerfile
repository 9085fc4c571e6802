# Turns a stand-in, or a real Ubuntu or CentOS Stream image, into a host that boots like a machine.
ARG BASE
FROM $BASE
COPY . /usr/local/lib/lab/
RUN bash /usr/local/lib/lab/setup.sh
# systemd's signal for an orderly halt.
STOPSIGNAL SIGRTMIN+3
ENTRYPOINT ["/bin/bash", "/usr/local/lib/lab/entry.sh"]
