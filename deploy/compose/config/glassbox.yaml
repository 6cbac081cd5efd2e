# For the containers. Add your SIEM to the sinks.
pipeline:
  kafka:
    brokers: [kafka:19092]
  clickhouse:
    addresses: [clickhouse:9000]
    username: glassbox
    password: {env: CLICKHOUSE_PASSWORD}
  hosts_file: /etc/glassbox/hosts.pub
  sinks:
    - name: files
      file: {folder: /var/lib/glassbox/export, keep: 10}
