global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: roostdb
    authorization:
      credentials_file: secrets/http-token
    static_configs:
      - targets: ["db1.example.com:7480", "db2.example.com:7480", "db3.example.com:7480"]
