-- Grafana runs whatever SQL a viewer sends it, so its user may only read. Put a password in first.
CREATE USER grafana IDENTIFIED BY 'PASSWORD' SETTINGS readonly = 1, max_execution_time CHANGEABLE_IN_READONLY;
GRANT SELECT ON glassbox.events TO grafana;
GRANT SELECT ON glassbox.event_rows TO grafana;
GRANT SELECT ON glassbox.findings TO grafana;
GRANT SELECT ON glassbox.finding_rows TO grafana;
GRANT SELECT ON glassbox.set_aside TO grafana;
