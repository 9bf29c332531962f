apiVersion: 1
providers:
  - name: Weakstream
    options:
      path: /etc/grafana/dashboards
