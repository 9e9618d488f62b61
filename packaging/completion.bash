# Completion for heapsamp. Commands and flags come from its --help, so they cannot go stale.
# shellcheck shell=bash

_heapsamp() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local tool=${COMP_WORDS[0]} command=${COMP_WORDS[1]} choices=
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        choices="$("$tool" --help | awk '/^Commands/ { on = 1; next } !NF { on = 0 } on { print $1 }')"
        choices+=" --help --version"
    elif [[ $before == -- ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$word")
        return
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        return
    elif [[ $before == --type ]]; then
        choices="inuse_space inuse_objects alloc_space alloc_objects peak_space lost_space lost_objects"
    elif [[ $before == --group-by ]]; then
        choices="path line function module thread"
    elif [[ $before == --format ]]; then
        choices="text json markdown junit"
    elif [[ $before == --to ]]; then
        choices="pprof folded heapprofile cpuprofile"
    elif [[ $before == --only && $command == leaks ]]; then
        choices="lost"
    elif [[ $before == --only ]]; then
        choices="growth shrinkage"
    elif [[ $before == --sort ]]; then
        choices="live growth allocating"
    elif [[ $before == --allocator ]]; then
        choices="jemalloc tcmalloc mimalloc"
    elif [[ $before == --unwinder ]]; then
        choices="builtin libunwind"
    elif [[ $word == -* ]]; then
        choices=$("$tool" "$command" --help 2>/dev/null |
            sed -nE 's/^  (-.,|   ) --\[no-\]([[:alnum:]-]+).*/--\2 --no-\2/p; s/^  (-.,|   ) (--[[:alnum:]-]+).*/\2/p')
    elif [[ $command == @(watch|dump|serve) && $before == "$command" ]]; then
        choices=$(compgen -G "${HEAP_PROFILE_LIVE_DIR:-/dev/shm}/heapsamp-*.live" |
            sed -E 's/.*heapsamp-([0-9]+)-.*/\1/')
    elif [[ $command == @(attach|inspect) && $before == "$command" ]]; then
        choices=$(compgen -G '/proc/[0-9]*' | cut -d/ -f3)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _heapsamp heapsamp
