# Node.js and npm as Debian has them, with TypeScript. For another release, import its image.
#   glassbox policy init policy.yaml
#   glassbox template build node examples/templates/node.yaml --policy policy.yaml --memory 1G --lifetime 1h
packages:
  apt: [nodejs, npm]
  npm: [typescript@5]
commands:
  - node --version && tsc --version
environment:
  npm_config_update_notifier: "false"
directory: /work
