global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The service's name resolves to every replica.
  - job_name: sluice
    dns_sd_configs:
      - names: [sluice]
        type: A
        port: 8080
        refresh_interval: 5s
