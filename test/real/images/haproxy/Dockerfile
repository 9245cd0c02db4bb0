# The Docker provider's load balancer. It writes its own haproxy.cfg once there is a control plane.
FROM tools-base
COPY haproxy /usr/local/sbin/
COPY haproxy.cfg limits.cfg /usr/local/etc/haproxy/
RUN chmod +x /usr/local/sbin/haproxy
