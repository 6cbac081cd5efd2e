#!/bin/sh
# The demo's whole job: install the API's client, write the report, and send it.
set -eu

pip install --quiet --root-user-action=ignore reports-client
python3 /job/analyse.py
echo "The token, as this job sees it: $REPORTS_TOKEN"
python3 -c 'import reports_client, sys; reports_client.send(sys.argv[1])' "$REPORTS_URL" </job/report.txt
