global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: weakstream
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["worker-1:6066", "worker-2:6066"]
