# For the commands on the machine that runs the containers.
pipeline:
  kafka:
    brokers: [127.0.0.1:9092]
  clickhouse:
    addresses: [127.0.0.1:9000]
    username: glassbox
    password: {env: CLICKHOUSE_PASSWORD}
  hosts_file: config/hosts.pub
