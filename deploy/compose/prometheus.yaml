global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: tidegate
    dns_sd_configs:
      - {names: [worker], type: A, port: 9100, refresh_interval: 10s}
