ARG BASE
FROM $BASE
COPY nginx.conf registry.yml serve.sh /etc/mirror/
CMD ["bash", "/etc/mirror/serve.sh"]
