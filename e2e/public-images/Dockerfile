# Local replacements for public images. Each behaves like its namesake as far as the tests use it.
FROM scratch AS busybox
COPY busybox /bin/
RUN ["/bin/busybox", "sh", "-c", "/bin/busybox --install -s /bin && mkdir -m 1777 /tmp"]
USER 65535
# This makes it a pause container too.
CMD ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]

FROM debian:bookworm-slim AS python
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv python3-pip python-is-python3 \
 && rm /usr/lib/python3*/EXTERNALLY-MANAGED
ENV PIP_CERT=/run/ca.crt SSL_CERT_FILE=/run/ca.crt

FROM debian:bookworm-slim AS servers
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends memcached nginx postgresql \
 && rm -r /etc/nginx/sites-enabled/* /usr/lib/*/libLLVM* /usr/lib/*/libz3* /var/lib/postgresql/* /var/lib/apt/lists/*

FROM servers AS postgres
COPY start-postgres /usr/local/bin/
ENV PATH=/usr/lib/postgresql/15/bin:/usr/local/bin:/usr/bin
USER postgres
CMD ["start-postgres"]

FROM servers AS memcached
USER memcache
ENTRYPOINT ["memcached"]

FROM servers AS nginx
CMD ["nginx", "-g", "daemon off;"]
