# Python for data work.
#   glassbox policy init policy.yaml
#   glassbox template build python-data examples/templates/python-data.yaml --policy policy.yaml --memory 1G --lifetime 1h
packages:
  pip: [numpy, pandas, matplotlib, openpyxl]
commands:
  # Fails the build if a package does not load, and leaves matplotlib's font cache ready.
  - python3 -c 'import numpy, pandas, matplotlib.pyplot, openpyxl'
environment:
  MPLBACKEND: Agg
directory: /work
