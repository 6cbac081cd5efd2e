network:
  allow:
    - {host: api.example, ports: [$PORT], cidr: 127.0.0.1, methods: [POST], paths: [/reports]}
packages:
  registries:
    - manager: pip
      url: https://pypi.example:$PORT/simple
      files: ["https://files.example:$PORT"]
      cidr: 127.0.0.1
gateway:  # the demo's servers are on this host
  hosts: {api.example: 127.0.0.1, pypi.example: 127.0.0.1, files.example: 127.0.0.1}
  no_proxy: [example]
  dns: $DNS
  ca_file: $CA_FILE
