title: Credential Read Followed by Egress
id: e5ee99d4-f739-48d0-941e-58381fb3d9fe
status: experimental
description: A session opens a file on the sensitive list, and then tries to reach the network, with or without success.
tags:
  - attack.credential-access
  - attack.t1552.001
  - attack.exfiltration
correlation:
  type: temporal_ordered
  rules:
    - glassbox_credential_read
    - glassbox_egress
  group-by:
    - metadata.correlation_uid
  timespan: 5m
falsepositives:
  - A tool that logs in with credentials that it was given
level: high
---
title: Credential Read
id: e49734e8-e5df-4eae-bc8a-1bd14dd93506
name: glassbox_credential_read
logsource:
  product: glassbox
detection:
  read:
    metadata.event_code: file.read
    unmapped.sensitive: true
  # sudo, useradd, ssh and npm open these whenever they run.
  routine:
    - file.path|startswith:
        - /etc/sudoers
        - /etc/shadow
        - /etc/gshadow
        - /etc/ssh/ssh_config
    - file.name: .npmrc
  condition: read and not routine
---
title: Egress
id: e486e1a3-6c22-4ba3-a1b4-1163aa17a3b8
name: glassbox_egress
logsource:
  product: glassbox
detection:
  gateway:
    metadata.event_code:
      - dns.query
      - net.open
      - net.connection
      - http.request
  condition: gateway
