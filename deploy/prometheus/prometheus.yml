global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: unbait
    authorization: { credentials_file: /run/secrets/read_key }
    static_configs:
      - targets: ["unbait:8080"]
