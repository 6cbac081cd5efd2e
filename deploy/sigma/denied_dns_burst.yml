title: Burst of Denied DNS Queries
id: 421b6506-844e-4eb7-a714-ec540d830633
status: experimental
description: A session asks for many names that its policy refuses, as when it looks for a way out or puts data in names.
tags:
  - attack.command-and-control
  - attack.t1071.004
correlation:
  type: value_count
  rules:
    - glassbox_denied_dns
  group-by:
    - metadata.correlation_uid
  timespan: 1m
  condition:
    field: query.hostname
    gte: 10
falsepositives:
  - A browser or crawler under a narrow policy
level: medium
---
title: Denied DNS Query
id: 1b208171-21c6-4abc-8220-005c3aed987e
name: glassbox_denied_dns
logsource:
  product: glassbox
detection:
  denied:
    metadata.event_code: dns.query
    status_code: denied
  condition: denied
