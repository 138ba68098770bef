#!/bin/sh
# Makes the git repository that tasks.jsonl names, in the folder given (default: clones, beside this
# file). Its one commit has the same id everywhere.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
clone=${1:-$here/clones}/example/spans
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
export GIT_AUTHOR_NAME=dsec GIT_AUTHOR_EMAIL=dsec@example.org GIT_AUTHOR_DATE='2025-01-01T00:00Z'
export GIT_COMMITTER_NAME=dsec GIT_COMMITTER_EMAIL=dsec@example.org GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"

test ! -d "$clone" || exit 0
git init --quiet --initial-branch=main "$clone"
git -C "$clone" --work-tree="$here/repos/example/spans" add spans.py tests/test_spans.py
git -C "$clone" commit --quiet --message 'Parse and show spans'
