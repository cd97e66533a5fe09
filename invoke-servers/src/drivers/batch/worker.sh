# shellcheck shell=sh disable=SC2154,SC2317 # scripts.rs puts the definitions in front
# One worker. $1 is the first worker of the task, and $ninf_rank this one's place after it.
set +x
ninf_index=$(($1 + ninf_rank))

# A scheduler's signal reaches every process of the job, at any moment.
ninf_signals='HUP INT TERM USR1 USR2 XCPU'
ninf_news='exit'
ninf_worker=
# shellcheck disable=SC2086 # a list
trap 'ninf_news=cut ninf_again=1; kill $ninf_worker' $ninf_signals

# The shell's own stream would say "Terminated" of each command that such a signal ends.
exec </dev/null >>"$ninf_dir/out.$ninf_index" 3>>"$ninf_dir/err.$ninf_index" 2>/dev/null

# `cut` says that a signal came from outside, so the scheduler may have something to say.
ninf_leave() {
    # shellcheck disable=SC2086 # a list
    trap '' $ninf_signals
    if [ -n "$ninf_tmp" ]; then
        # Not every scheduler finds a worker's orphans. A process group of their own would hide them
        # from others, so they are known by the variable that they have inherited. One may fork just
        # as it is killed.
        for _ in 1 2 3 4 5; do
            ninf_orphans=$(grep -lszxF "NINF_FAMILY=$ninf_tmp" /proc/[0-9]*/environ | cut -d / -f 3)
            [ -n "$ninf_orphans" ] || break
            echo "$ninf_orphans" | xargs kill -9
        done
        chmod -R u+rwx "$ninf_tmp"
        rm -rf "$ninf_tmp"
    fi
    true >"$ninf_dir/$ninf_news.$ninf_index.$1"
    [ "$1" = 0 ] && exit 0
    exit 1
}
ninf_tmp=

ninf_unwanted() {
    [ -e "$ninf_dir/cancel" ] || [ -e "$ninf_dir/kill.$ninf_index" ]
}

# Shared storage may show a file late, or only its beginning.
ninf_await() {
    ninf_tries=0
    until "$2" "$1"; do
        ninf_unwanted && ninf_leave 137
        [ "$ninf_news" = cut ] && ninf_leave 143
        if [ $((ninf_tries += 1)) -gt 30 ]; then
            printf 'ninf: %s cannot see %s; it must be on shared storage\n' "$(uname -n)" "$1" >&3
            ninf_leave 127
        fi
        sleep 1
    done
}
ninf_exists() { [ -e "$1" ]; }
ninf_read_whole() {
    ninf_private=$(cat "$1" 2>/dev/null)
    case $ninf_private in '# end' | *'
# end') ;; *) return 1 ;; esac
}

ninf_unwanted && ninf_leave 137
unset NINF_SECRET
ninf_await "$ninf_dir/private" ninf_read_whole
[ -n "$ninf_awaited" ] && ninf_await "$ninf_awaited" ninf_exists
ninf_enter 2>&3 || ninf_leave 1

# The scheduler lists the GPUs of the whole task. The rules are those of `local/share.rs`.
ninf_pick() { echo "$1" | tr -d ' ' | cut -d , -f "$(($2 * ninf_gpus + 1))-$((($2 + 1) * ninf_gpus))"; }
if [ "$ninf_gpus" -gt 0 ]; then
    ninf_last=$((ninf_gpus * ninf_per_task))
    ninf_numbers=$(seq -s , 0 $((ninf_last - 1)))
    [ -n "${HIP_VISIBLE_DEVICES+x}${CUDA_VISIBLE_DEVICES+x}${ROCR_VISIBLE_DEVICES+x}" ] ||
        export CUDA_VISIBLE_DEVICES="$ninf_numbers"
    ninf_list=${HIP_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES:-$ROCR_VISIBLE_DEVICES}}
    if [ -n "$(echo "$ninf_list" | cut -s -d , -f "$ninf_last")" ]; then
        ninf_own=$(ninf_pick "$ninf_list" "$ninf_rank")
        ninf_hip=$ninf_own ninf_cuda=$ninf_own
        if [ "$ROCR_VISIBLE_DEVICES" = "$ninf_list" ]; then
            # HIP counts within what ROCR leaves visible, and reads CUDA's variable too.
            ROCR_VISIBLE_DEVICES=$ninf_own ninf_hip=$(ninf_pick "$ninf_numbers" 0)
            [ -e /dev/kfd ] && [ ! -e /dev/nvidiactl ] && ninf_cuda=$ninf_hip
        fi
        [ "$HIP_VISIBLE_DEVICES" = "$ninf_list" ] && HIP_VISIBLE_DEVICES=$ninf_hip
        [ "$CUDA_VISIBLE_DEVICES" = "$ninf_list" ] && CUDA_VISIBLE_DEVICES=$ninf_cuda
    fi
fi

ninf_threads=$(ninf_share 2>&3)
[ "${ninf_threads:-0}" -ge 1 ] || ninf_threads=1

ninf_tmp=$(
    # A mktemp that was ended halfway would leave a directory whose name nobody knows.
    # shellcheck disable=SC2086 # a list
    trap '' $ninf_signals
    TMPDIR=$(eval "$ninf_private" && printf %s "$TMPDIR") mktemp -d ||
        mktemp -d /tmp/ninf.XXXXXXXXXX 2>&3
) || ninf_leave 1
[ "$ninf_news" = cut ] && ninf_leave 143

# Only the worker gets the user's variables, since a PATH among them may lack our tools.
ninf_become_worker() {
    eval "$ninf_private"
    # The BLAS libraries follow OMP_NUM_THREADS, so they must not override the user's.
    if [ -z "$OMP_NUM_THREADS" ]; then
        export OMP_NUM_THREADS="$ninf_threads"
        export OPENBLAS_NUM_THREADS="${OPENBLAS_NUM_THREADS:-$ninf_threads}"
        export MKL_NUM_THREADS="${MKL_NUM_THREADS:-$ninf_threads}"
        export BLIS_NUM_THREADS="${BLIS_NUM_THREADS:-$ninf_threads}"
    fi
    export RAYON_NUM_THREADS="${RAYON_NUM_THREADS:-$ninf_threads}"
    export NINF_SCRATCH="$ninf_tmp/scratch" NINF_WORKER_INDEX="$ninf_index"
    ninf_run
}

# Storage that is stale or refuses us for a while hides the parent too, or soon recovers.
ninf_misses=0
ninf_is_abandoned() {
    if [ ! -d "$ninf_dir" ] && [ -r "${ninf_dir%/*}/." ]; then
        [ $((ninf_misses += 1)) -ge 5 ]
    else
        ninf_misses=0
        return 1
    fi
}

(
    exec 2>&3 3>&-
    export NINF_FAMILY="$ninf_tmp"
    ninf_become_worker
) &
ninf_worker=$!
[ "$ninf_news" = cut ] && kill "$ninf_worker"
(
    while sleep 1 && kill -0 $$; do
        if ninf_unwanted || ninf_is_abandoned; then
            # An MPI launcher needs a moment to end its ranks and remove its files.
            "$ninf_is_mpi" && kill "$ninf_worker" && sleep 1
            kill -9 "$ninf_worker"
            break
        fi
    done
) >/dev/null 3>&- &
ninf_watcher=$!

ninf_again=1
ninf_status=
while [ -n "$ninf_again" ]; do
    ninf_again=
    wait "$ninf_worker"
    ninf_last=$?
    # 127 from a second wait means that the first one had the status.
    if [ "$ninf_last" != 127 ] || [ -z "$ninf_status" ]; then ninf_status=$ninf_last; fi
done
kill "$ninf_watcher"
ninf_leave "$ninf_status"
