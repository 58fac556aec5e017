# Prints the newest commit of the repository $1 as JSON. It uses only plumbing
# commands, which start none of the programs that a repository can configure.
set -eu
git -C "$1" rev-parse --git-dir >/dev/null
head=$(git -C "$1" rev-parse --quiet --verify HEAD || true) # empty before the first commit
parent=$(git -C "$1" rev-parse --quiet --verify HEAD^ || true)
commit=$([ -z "$head" ] || git -C "$1" cat-file commit "$head")
# In base64, no subject can break out of its JSON string.
subject=$(printf '%s\n' "$commit" | sed '1,/^$/d' | head -n 1 | base64 | tr -d '\r\n')
printf '{"head": "%s", "parent": "%s", "subject": "%s"}\n' "$head" "$parent" "$subject"
