# Prometheus and Grafana, to add to a broker's file with a second -f. See docs/reference/runtimes.md.
services:
  prometheus:
    image: ${QUEUELAG_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    ports:
      - 127.0.0.1:${QUEUELAG_PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../pytest_queuelag/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 2s
      timeout: 2s
      retries: 30

  grafana:
    image: ${QUEUELAG_GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    depends_on:
      prometheus:
        condition: service_healthy
    ports:
      - 127.0.0.1:${QUEUELAG_GRAFANA_PORT:-3000}:3000
    environment:
      # There is no account, and so no password: whoever reaches the port may look, and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/queuelag.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/queuelag.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/queuelag.yml:ro
      - ./grafana/queuelag.json:/etc/grafana/dashboards/queuelag.json:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 2s
      timeout: 2s
      retries: 60
