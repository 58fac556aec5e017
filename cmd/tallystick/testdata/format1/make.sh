#!/usr/bin/env bash
# Made the files beside it with the first release (commit 128c298), which writes format 1.
# They stand for what users have, so never make them again with a later version.
# The keys in state/ protect nothing.
#
# Usage, in an empty directory: make.sh PATH-OF-THAT-BINARY URL-OF-AN-EMPTY-POSTGRESQL-DATABASE
set -euo pipefail
binary=$1 url=$2
tallystick() { "$binary" "$@" --dir state; }

tallystick init --no-passphrase --identity ana@example.com
cat >state/policy.yaml <<'YAML'
default: deny
rules:
  - tool: Read
    impact: read
    decision: allow
  - tool: Write
    impact: write
    decision: allow
    observe: {file: args.file_path}
    expect: observation.after.sha256 == sha256(args.content)
    independent: false
  - tool: Edit
    impact: write
    decision: ask
  - tool: Bash
    decision: deny
YAML

event() { # NAME USE TOOL INPUT
	printf '{"session_id":"s","hook_event_name":"%s","tool_use_id":"%s","tool_name":"%s","tool_input":%s,"tool_response":{}}' "$@" |
		tallystick hook --hold 0s
}
before() { event PreToolUse "$@"; }
after() { event PostToolUse "$@"; }
refused() { if before "$@"; then exit 1; fi; }
approve_latest() { tallystick approve --yes "$(tallystick pending --format json | tail -n 1 | cut -d '"' -f 4)"; }
mkdir /tmp/notes
trap 'rm -r /tmp/notes' EXIT

honest='{"file_path":"/tmp/notes/a.md","content":"one"}'
before 1 Write "$honest"
printf one >/tmp/notes/a.md
after 1 Write "$honest"

lying='{"file_path":"/tmp/notes/b.md","content":"two"}'
before 2 Write "$lying"
printf other >/tmp/notes/b.md
after 2 Write "$lying"
tallystick checkpoint >checkpoint.txt

refused 3 Bash '{"command":"rm -r /tmp/notes"}'

before 4 Read '{"file_path":"/tmp/notes/a.md"}'
after 4 Read '{"file_path":"/tmp/notes/a.md"}'

proposed='{"file_path":"/tmp/notes/b.md","__pic":{"protocol":"PIC/1.0","intent":"check the note","impact":"read",
	"provenance":[],"claims":[],"action":{"tool":"Read","args":{"file_path":"/tmp/notes/b.md"}}}}'
before 5 Read "$proposed"
after 5 Read "$proposed"

refused 6 Edit '{"file_path":"/tmp/notes/ran.md"}'
approve_latest
before 7 Edit '{"file_path":"/tmp/notes/ran.md"}'
rm state/sealed # so that the next hook seals the calls so far
after 7 Edit '{"file_path":"/tmp/notes/ran.md"}'

refused 8 Edit '{"file_path":"/tmp/notes/approved.md"}'
approve_latest
refused 9 Edit '{"old_string":"x","file_path":"/tmp/notes/waiting.md"}'

tallystick export >whole.jsonl
tallystick export --withhold >withheld.jsonl
tallystick export --id "$(head -n 1 whole.jsonl | grep -o '"authorization_id":"[^"]*' | cut -d '"' -f 4)" >extract.jsonl
tallystick verify --format json >ledger.verified.jsonl || true
for name in whole withheld extract; do
	tallystick verify --format json $name.jsonl >$name.verified.jsonl || true
done

cp -a state moved
"$binary" ledger move "$url" --dir moved
pg_dump --inserts --no-owner --no-privileges --table '*.tallystick_*' "$url" | grep -v -e '^\\' -e '^--' | cat -s >postgres.sql
rm -rf moved state/sealed state/watches
