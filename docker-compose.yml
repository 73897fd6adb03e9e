# docker compose up --scale sluice=3
#
# Sluice is at http://localhost:8080, Grafana at :3000 and Prometheus at :9090.
# Put GITHUB_TOKEN and any SLUICE_* settings in a file `.env` beside this one.
# `--profile opensearch` adds OpenSearch: see docs/company.md.

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  sluice:
    <<: *hardened
    build: .
    env_file:
      - path: .env
        required: false
    environment:
      GITHUB_TOKEN: ${GITHUB_TOKEN:-}
      SLUICE_AUTH__KEYS: ${SLUICE_AUTH__KEYS:-}
      SLUICE_AUTH__OPEN: ${SLUICE_AUTH__OPEN:-false}
      # Public repositories for whoever can reach the port, until there are keys.
      SLUICE_AUTH__OPEN_WITHOUT_KEYS: ${SLUICE_AUTH__OPEN:-true}
      # The second is how another container, such as Dify's, calls this machine.
      SLUICE_SERVER__ALLOWED_HOSTS: ${SLUICE_SERVER__ALLOWED_HOSTS:-localhost,host.docker.internal}
      SLUICE_CACHE__REDIS_URL: redis://valkey:6379
      # Long enough for the balancer to see /readyz fail.
      SLUICE_SERVER__DRAIN_DELAY_MS: "2000"
    # The drain delay and the drain time, with a little to spare.
    stop_grace_period: 30s
    depends_on:
      valkey:
        condition: service_healthy
      opensearch:
        condition: service_healthy
        required: false
    networks: [default, index]

  balancer:
    <<: *hardened
    image: docker.io/library/haproxy:3.2.4-alpine
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8080:8080"]
    volumes: ["./config/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    depends_on: [sluice]

  valkey:
    <<: *hardened
    image: docker.io/valkey/valkey:8.1.3-alpine
    user: valkey
    command: [valkey-server, /etc/valkey.conf]
    volumes: ["./config/valkey.conf:/etc/valkey.conf:ro"]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s

  # It has no login, so it publishes no port, and shares a network with the replicas alone.
  opensearch:
    <<: *hardened
    profiles: [opensearch]
    image: docker.io/opensearchproject/opensearch:3.5.0
    # It writes its keystore and its logs beside the program.
    read_only: false
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms${OPENSEARCH_HEAP:-2g} -Xmx${OPENSEARCH_HEAP:-2g}
    ulimits:
      nofile: 65536
    networks: [index]
    volumes: ["opensearch:/usr/share/opensearch/data"]
    healthcheck:
      test: [CMD, curl, -fs, "http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=1s"]
      interval: 5s
      start_period: 3m

  prometheus:
    <<: *hardened
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./config/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *hardened
    image: docker.io/grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/sluice.json
    volumes: ["./config/grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    tmpfs: [/tmp]

networks:
  index:
    internal: true

volumes:
  opensearch:
  prometheus:
  grafana:
