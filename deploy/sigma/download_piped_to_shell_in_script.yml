title: Download Piped to a Shell in a Script
id: 7a73da7a-b148-4d6c-90b1-230c3ed88517
status: experimental
description: >-
  A pipe inside a script is on no command line. It shows as one parent starting a downloader,
  and a shell that reads its standard input.
tags:
  - attack.execution
  - attack.t1059.004
correlation:
  type: temporal
  rules:
    - glassbox_downloader
    - glassbox_shell_on_stdin
  group-by:
    - process.parent_process.uid
    - unmapped.command
  timespan: 5s
falsepositives:
  - An installer that is meant to be run this way
level: medium
---
title: Downloader Started
id: 22148f8c-46fe-4e2a-9f47-716cb061df8e
name: glassbox_downloader
logsource:
  product: glassbox
detection:
  started:
    metadata.event_code: process.exec
    process.name:
      - curl
      - wget
  condition: started
---
title: Shell Started Without a Script
id: a587f25c-17c3-45eb-951a-db3a28170883
name: glassbox_shell_on_stdin
logsource:
  product: glassbox
detection:
  started:
    metadata.event_code: process.exec
    process.cmd_line|re: '^(sudo( -\S+)* )?(\S*/)?(ba|da|z)?sh( -[eux]+)*( -| -[eux]*s( .*)?)?$'
  condition: started
