#!/bin/bash
# A polling loop that sleeps, runs subshells and keeps its last 100 readings.
declare -A readings
for ((round = 0; round < 6000; round++)); do
    readings[slot$((round % 100))]="reading $round ${RANDOM}"
    if ((round % 300 == 0)); then
        last=$(echo "$round" | tr 0 o)
        sleep 0.03
    fi
done
echo "kept ${#readings[@]} until $last"
