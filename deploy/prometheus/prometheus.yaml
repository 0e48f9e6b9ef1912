# A Prometheus configuration for one Siding installation. The file siding-token holds a monitor's token.
global:
  scrape_interval: 30s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: siding
    authorization:
      credentials_file: siding-token
    static_configs:
      # Name every node, not their load balancer: each has its own counters.
      - targets: ["localhost:8480"]
