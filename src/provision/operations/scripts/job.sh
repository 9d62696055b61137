#!/bin/sh
# job.sh start [LANE]: runs the script on standard input apart from this connection, and prints its folder.
#     Those of one lane run one at a time.
# job.sh running: prints the folder of each that has not ended.
# job.sh poll FOLDER OFFSET: waits for news, then prints the status and the log from that byte on.
jobs=/var/lib/provision/jobs

start() {
    own_folder "$jobs"
    own_folder /run/provision
    chmod 700 "$jobs"
    find "$jobs" -mindepth 2 -name status -mtime +6 -printf '%h\0' | xargs -0 -r rm -rf
    job=$(mktemp -d "$jobs/XXXXXX")
    cat >"$job/script"
    : >"$job/log"
    # The wrapper holds both locks until the job ends. Daemons that a package starts must not inherit them.
    exec 8>"$job/running" 9>"$jobs/lock${1-}"
    flock 8
    # shellcheck disable=SC2016
    LANE=${1-} setsid sh -c '
        echo $$ >"/run/provision/job-${1##*/}"
        flock -n 9 || { echo "Waiting for an earlier step that is still running here"; flock 9; }
        sh "$1/script" 8>&- 9>&-
        echo $? >"$1/status"
        rm -f "$1/script" "/run/provision/job-${1##*/}"' sh "$job" </dev/null >>"$job/log" 2>&1 &
    echo "job $job"
}

running() {
    for file in "$jobs"/*/running; do
        [ ! -e "$file" ] || [ -e "${file%/*}/status" ] || flock -n "$file" true || echo "job ${file%/*}"
    done
}

poll() {
    status=running waited=0
    while [ "$waited" -lt 30 ]; do
        if flock -w 1 "$1/running" true; then
            status=$(cat "$1/status" 2>/dev/null) || :
            break
        fi
        [ "$(stat -c %s "$1/log")" -le "$2" ] || break
        waited=$((waited + 1))
    done
    echo "status ${status:-lost}"
    tail -c "+$(($2 + 1))" "$1/log" | base64
    echo poll-end
}

"$@"
