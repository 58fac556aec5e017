"""Write a note through the gate, then try a retry and a forbidden call.

usage: python3 agent.py TOKEN_FILE [URL]
"""

import sys
from pathlib import Path

from tallystick_client import Gate, Refused


def write_note(path, content):
    return Path(path).write_bytes(content.encode())


def delete_note(path):
    Path(path).unlink()


gate = Gate(Path(sys.argv[1]).read_text(), *sys.argv[2:])
path = str(Path("note.txt").resolve())
note = {"path": path, "content": "Buy milk."}

for function, arguments, key in [(write_note, note, "note-1"), (write_note, note, "note-1"), (delete_note, {"path": path}, None)]:
    try:
        _, verdict = gate.run(function, arguments, key=key)
        print(f"{function.__name__}: ran, {verdict['outcome'] if verdict else 'not recorded'}")
    except Refused as refusal:
        print(f"{function.__name__}: did not run, {refusal.reason}")
