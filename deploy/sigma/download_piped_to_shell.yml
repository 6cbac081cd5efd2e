title: Download Piped to a Shell
id: 71876da8-f2fc-47d8-a93e-11180b226b41
status: experimental
description: A command line hands what curl or wget fetches straight to a shell, so the code is never on disk.
tags:
  - attack.execution
  - attack.t1059.004
logsource:
  product: glassbox
detection:
  started:
    metadata.event_code: process.exec
  # In cmd_line a line break is \n, so a word may follow an "n".
  piped:
    process.cmd_line|re: '(\b|\\n)(curl|wget) [^|;]*\| *(sudo +(-\S+ +)*)?(\S*/)?(ba|da|z)?sh($|[^\w.-])'
  substituted:
    process.cmd_line|re: '(\b|\\n)((ba|da|z)?sh( +-c)?|eval|source) +[\\"'']*(\$\(|<\(|`) *(curl|wget) '
  condition: started and (piped or substituted)
falsepositives:
  - An installer that is meant to be run this way
level: high
