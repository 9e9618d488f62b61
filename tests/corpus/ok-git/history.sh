#!/bin/sh -e
# Makes a repository with 300 commits of one file.
git init -q -b main .
for number in $(seq 300); do
    printf 'commit refs/heads/main\ncommitter A <a@example.org> %d +0000\ndata 2\nc\n' "$number"
    printf 'M 644 inline numbers\ndata <<END\n%s\nEND\n' "$(seq "$number" 7 20000)"
done | git fast-import --quiet
