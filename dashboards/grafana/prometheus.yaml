global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: glassbox # GlassboxDown looks for this name
    static_configs:
      - targets: ["127.0.0.1:7465"]
