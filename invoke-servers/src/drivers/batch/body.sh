# shellcheck shell=sh disable=SC2154,SC2317 # scripts.rs puts the definitions in front
# One task: the setup lines, then its workers. It exits with 0 or 1 only, since other statuses make
# some schedulers hold or repeat a job. The names of the empty files that it leaves are its news.

# mkdir is atomic, so a task that the scheduler runs again does nothing.
if [ "$ninf_task" = any ]; then
    ninf_task=0
    until mkdir "$ninf_dir/started.$ninf_task" 2>/dev/null; do
        [ $((ninf_task += 1)) -lt "$ninf_tasks" ] || exit 0
    done
else
    case $ninf_task in '' | *[!0-9]*) ninf_task=$ninf_base ;; esac
    ninf_task=$((ninf_task - ninf_base + ${NINF_FIRST_TASK:-0}))
    [ "$ninf_task" -lt "$ninf_tasks" ] || exit 1
    mkdir "$ninf_dir/started.$ninf_task" || exit 1
fi
unset NINF_FIRST_TASK
[ -e "$ninf_dir/cancel" ] && exit 0
exec </dev/null >>"$ninf_dir/task.$ninf_task" 2>&1
uname -n >"$ninf_dir/host.$ninf_task"

# A scheduler may kill without warning. The invoke server asks it when this file stops growing.
(while sleep 2 && kill -0 $$; do echo >>"$ninf_dir/beat.$ninf_task"; done) >/dev/null 2>&1 &
ninf_beat=$!

ninf_leave() {
    kill "$ninf_beat" 2>/dev/null
    true >"$ninf_dir/done.$ninf_task.$1"
    [ "$1" = 0 ] && exit 0
    exit 1
}
trap 'ninf_leave $?' EXIT
trap 'exit 143' HUP INT TERM USR1 USR2 XCPU

unset NINF_DEADLINE
if [ -n "$ninf_walltime" ]; then
    ninf_end=$(($(date +%s) + ninf_walltime))
    [ "${ninf_deadline:-$ninf_end}" -lt "$ninf_end" ] || ninf_deadline=$ninf_end
fi
[ -n "$ninf_deadline" ] && export NINF_DEADLINE="$ninf_deadline"

# Sites define `module` in start-up files that a job's shell may not have read.
ninf_find_module() {
    for ninf_file in ${MODULESHOME:+"$MODULESHOME/init/sh"} /etc/profile.d/*lmod.sh \
        /etc/profile.d/*modules.sh /etc/profile; do
        command -v module && return
        # shellcheck disable=SC1090 # the site's files
        [ -r "$ninf_file" ] && . "$ninf_file"
    done
} >/dev/null 2>&1

ninf_setup() {
    ninf_line=$1
    # A file that the line sources would take our arguments for its own.
    set --
    case $ninf_line in *module\ *) ninf_find_module || true ;; esac
    eval "$ninf_line" && return
    ninf_status=$?
    printf 'ninf: this setup line failed with status %s: %s\n' "$ninf_status" "$ninf_line" >&2
    exit "$ninf_status"
}
ninf_set_up
set +eu

ninf_first=$((ninf_task * ninf_per_task))
ninf_workers=$((ninf_count - ninf_first))
[ "$ninf_workers" -gt "$ninf_per_task" ] && ninf_workers=$ninf_per_task

ninf_children=
ninf_status=0
trap 'ninf_again=1; kill $ninf_children 2>/dev/null' HUP INT TERM USR1 USR2 XCPU
ninf_start
for ninf_child in $ninf_children; do
    # A signal interrupts the wait, and some schedulers kill all that is left when we exit.
    ninf_again=1
    while [ -n "$ninf_again" ]; do
        ninf_again=
        wait "$ninf_child"
        ninf_last=$?
        [ "$ninf_last" = 127 ] || [ "$ninf_last" = 0 ] || ninf_status=$ninf_last
    done
    [ "$ninf_last" = 127 ] && [ "$ninf_status" = 0 ] && ninf_status=127
done
exit "$ninf_status"
