#!/usr/bin/env bash
# Slurm clusters of 32 CPUs a node: one on the client, and if sshd's machines exist, one behind them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

do_install() { apt_install slurmctld slurmd slurm-client munge; }

# daemon NAME MACHINE COMMAND...: runs it in a machine's network, and under that machine's name.
daemon() {
    local enter=()
    # shellcheck disable=SC2016 # the inner shell expands them
    [[ $2 == client ]] ||
        enter=(ip netns exec "$2" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$2")
    spawn "$1" SLURM_CONF="$SLURM_CONF" "${enter[@]}" "${@:3}"
}

# cluster NAME CONTROLLER ADDRESS NODES ADDRESS: two nodes, which are daemons on the one machine NODES.
cluster() {
    local name=$1 home=$DIR/$1 node
    local -A host=([client]=$(hostname -s))
    local -x SLURM_CONF=$home/slurm.conf
    mkdir -p "$home/state"
    cat >"$SLURM_CONF" <<CONFIG
ClusterName=$name
SlurmctldHost=${host[$2]:-$2}($3)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$DIR/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool-%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/%n.pid
SlurmdLogFile=$home/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
GresTypes=gpu
NodeName=node1 NodeHostname=${host[$4]:-$4} NodeAddr=$5 Port=6818 CPUs=32 RealMemory=32000 Gres=gpu:2
NodeName=node2 NodeHostname=${host[$4]:-$4} NodeAddr=$5 Port=6828 CPUs=32 RealMemory=32000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=short Nodes=ALL MaxTime=10 State=UP
CONFIG
    # Slurm deals out any device files as GPUs.
    printf 'Name=gpu File=%s\n' /dev/zero /dev/full >"$home/gres.conf"
    # No cgroup is used, but the v2 plugin would ask systemd for one at start.
    echo CgroupPlugin=cgroup/v1 >"$home/cgroup.conf"
    daemon "$name-slurmctld" "$2" slurmctld -D
    wait_for 20 grep -q 'Running as primary' "$name-slurmctld.log"
    for node in node1 node2; do daemon "$name-$node" "$4" slurmd -D -N "$node"; done
    on "$2" sbatch --quiet --nodes=2 --output=/dev/null --wrap "touch $home/ran"
    wait_for 60 test -e "$home/ran"
}

do_start() {
    (umask 077 && head -c 128 /dev/urandom >munge.key)
    spawn munged munged --foreground --force --key-file="$DIR/munge.key" \
        --socket="$DIR/munge.socket" --pid-file="$DIR/munged.pid" --seed-file="$DIR/munged.seed"
    wait_for 10 munge -n -S "$DIR/munge.socket"
    cluster near client 127.0.0.1 client 127.0.0.1 &
    local near=$!
    publish SLURM_CONF="$DIR/near/slurm.conf"
    if [[ -e /run/netns/inner ]]; then
        cluster far open 198.18.3.1 inner 198.18.3.2
        publish TESTBED_FAR_SLURM_CONF="$DIR/far/slurm.conf"
    fi
    wait "$near"
}

main "$@"
