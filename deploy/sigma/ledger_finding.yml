title: Ledger Finding or Gap
id: 5102a1e0-c03c-4d62-b3a4-efba422d7639
status: experimental
description: >-
  A record cannot be trusted, or may lack events. Sessions and the pipeline both report these.
  finding_info.types has the reason, such as escape, unreported_file or unreported_connection.
logsource:
  product: glassbox
detection:
  reported:
    metadata.event_code:
      - finding
      - gap
  condition: reported
falsepositives:
  - A host that was restarted while sessions ran
level: high
