#!/usr/bin/env bash
# Two Slurm clusters, `alpha` and `beta`, that share their accounts through slurmdbd and MariaDB.
# Each has one node on the client, and takes arrays of at most four tasks.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

do_install() { apt_install slurmctld slurmd slurm-client slurmdbd mariadb-server munge; }

# cluster NAME PORT
cluster() {
    local name=$1 home=$DIR/$1
    local -x SLURM_CONF=$home/slurm.conf
    mkdir -p "$home/state"
    cat >"$SLURM_CONF" <<CONFIG
ClusterName=$name
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$2
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$DIR/munge.socket
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$DIR/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MaxArraySize=4
NodeName=$name NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=$(($2 + 1)) CPUs=32
PartitionName=main Nodes=ALL Default=YES State=UP
CONFIG
    echo CgroupPlugin=cgroup/v1 >"$home/cgroup.conf"
    spawn "$name-slurmctld" SLURM_CONF="$SLURM_CONF" slurmctld -D
    wait_for 60 grep -q 'Running as primary' "$name-slurmctld.log"
    spawn "$name-slurmd" SLURM_CONF="$SLURM_CONF" slurmd -D -N "$name"
    wait_for 60 sbatch --clusters="$name" --output=/dev/null --wrap "touch $home/ran"
    wait_for 60 test -e "$home/ran"
}

do_start() {
    (umask 077 && head -c 128 /dev/urandom >munge.key)
    spawn munged munged --foreground --force --key-file="$DIR/munge.key" \
        --socket="$DIR/munge.socket" --pid-file="$DIR/munged.pid" --seed-file="$DIR/munged.seed"
    mkdir data
    spawn mariadb mariadbd --no-defaults --user=root --datadir="$DIR/data" --skip-grant-tables \
        --socket="$DIR/mariadb.socket" --bind-address=127.0.0.1 --innodb-log-file-size=16M
    wait_for 60 mariadb-admin --no-defaults --socket="$DIR/mariadb.socket" ping
    (umask 077 && cat >slurmdbd.conf) <<CONFIG
DbdHost=localhost
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$DIR/munge.socket
PidFile=$DIR/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
CONFIG
    # It looks for its file beside this one.
    spawn slurmdbd SLURM_CONF="$DIR/slurm.conf" slurmdbd -D
    wait_for 60 grep -q 'started' slurmdbd.log
    cluster alpha 6840 &
    local alpha=$!
    cluster beta 6850
    wait "$alpha"
    publish TESTBED_ALPHA_SLURM_CONF="$DIR/alpha/slurm.conf"
}

main "$@"
