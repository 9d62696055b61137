"""Stands in for ssh. It connects to nothing and runs nothing: every host is one captured snapshot.

$STANDIN_SNAPSHOT is that snapshot, and each destination is added to $STANDIN_CALLS.
"""

import base64
import os
import sys
from pathlib import Path

*_, destination, words = sys.argv
with Path(os.environ["STANDIN_CALLS"]).open("a") as calls:
    print(destination, file=calls)
print("provision-output")
script = base64.b64decode(sys.stdin.readline()).decode() if "base64 -d" in words else None
if script is None:
    pass  # the question whether sudo works
elif "provision-snapshot-1" in script:
    snapshot = base64.b64encode(Path(os.environ["STANDIN_SNAPSHOT"]).read_bytes()).decode()
    print(f"provision-snapshot-1\n{snapshot}\nprovision-snapshot-end")
elif "simulation-end" in script:
    print("simulation-end")
else:
    sys.exit("the stand-in runs nothing")
