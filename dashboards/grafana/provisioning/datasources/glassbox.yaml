apiVersion: 1
datasources:
  - name: Glassbox ClickHouse
    uid: glassbox-clickhouse
    type: grafana-clickhouse-datasource
    access: proxy
    jsonData:
      host: $CLICKHOUSE_HOST
      protocol: native
      port: 9000 # with TLS: 9440, and secure: true
      username: grafana # see ../../reader.sql
      defaultDatabase: glassbox # the boards name no database
    secureJsonData:
      password: $CLICKHOUSE_GRAFANA_PASSWORD
  - name: Glassbox Prometheus
    uid: glassbox-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 15s # the scrape_interval
