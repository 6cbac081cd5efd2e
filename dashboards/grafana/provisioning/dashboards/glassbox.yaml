apiVersion: 1
providers:
  - name: glassbox
    folder: Glassbox
    type: file
    options:
      path: $GLASSBOX_BOARDS
