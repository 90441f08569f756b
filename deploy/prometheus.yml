global:
  scrape_interval: 10s

scrape_configs:
  - job_name: meltwatch
    # With TLS, add `scheme: https`, and a `tls_config` with the certificate's ca_file and name.
    authorization:
      credentials_file: /etc/prometheus/view-token
    static_configs:
      - targets: ["127.0.0.1:8000"]
