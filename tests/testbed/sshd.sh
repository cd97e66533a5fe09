#!/usr/bin/env bash
# OpenSSH servers with their own keys, on three machines. README.md lists the hosts.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

OLD=${TESTBED_OLD_GLIBC_PREFIX:-/opt/ninf-testbed/glibc-2.17}
OLD_PYTHON=${TESTBED_OLD_PYTHON_PREFIX:-/opt/ninf-testbed/python-3.9}

do_install() {
    apt_install openssh-server openssh-client nftables tcpdump busybox-static
    conda_install "$OLD" sysroot_linux-64=2.17
    conda_install "$OLD_PYTHON" python=3.9
}

# conda_install PREFIX PACKAGE
conda_install() {
    [[ ! -e $1/conda-meta/history ]] || return 0
    command -v micromamba >/dev/null || die "installing $2 needs micromamba"
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge "$2"
}

# add_root ALIAS PORT: a host whose files are those in the folder ALIAS, and BusyBox.
add_root() {
    mkdir -p "$1"/{bin,dev,home,proc,tmp}
    cp /bin/busybox "$1/bin"
    chroot "$1" /bin/busybox --install -s /bin
    # This is root's login shell.
    printf '#!/bin/sh\nexec /bin/sh "$@"\n' >"$1/bin/bash"
    chmod +x "$1/bin/bash"
    mount -t proc proc "$1/proc"
    mount --rbind /dev "$1/dev"
    add_host "$1" open 198.18.1.2 "$2" "ChrootDirectory $DIR/$1" 'SetEnv HOME=/home'
}

# add_pam_host ALIAS PORT AUTH LINE...: a host that authenticates with that line for PAM.
add_pam_host() {
    mkdir "$1.pam"
    printf '%s\n' "auth requisite $3" {auth,account,session}' required pam_permit.so' >"$1.pam/sshd"
    add_host "$1" open 198.18.1.2 "$2" 'UsePAM yes' 'PermitRootLogin yes' "${@:4}"
}

# add_host ALIAS MACHINE ADDRESS PORT [LINE...]: one server. Its lines override the common ones.
add_host() {
    local alias=$1 machine=$2 address=$3 port=$4 name=$2
    # The login nodes of one cluster must differ by name.
    [[ $alias != front* ]] || name=$alias
    {
        # For MaxStartups alone, the last line counts instead of the first.
        [[ ${*:5} == *MaxStartups* ]] || echo 'MaxStartups 200'
        printf '%s\n' "ListenAddress $address:$port" "${@:5}"
        cat common_config
    } >"$alias.config"
    printf 'Host %s\n    HostName %s\n    Port %s\n' "$alias" "$address" "$port" >>ssh_config
    # shellcheck disable=SC2016 # the inner shell expands them
    spawn "$alias" ip netns exec "$machine" unshare --uts sh -ec \
        'hostname "$0"; [ ! -d "$1" ] || mount --bind "$1" /etc/pam.d; shift; exec "$@"' \
        "$name" "$DIR/$alias.pam" /usr/sbin/sshd -D -e -f "$DIR/$alias.config"
    wait_for 20 grep -q 'Server listening' "$alias.log"
}

do_start() {
    add_machine open client 1
    add_machine walled client 2
    add_machine inner open 3
    on open ip route add default via 198.18.1.1
    on walled ip route add default via 198.18.2.1
    ip address add 198.18.1.3/24 dev open
    nft -f - <<'RULES'
table inet sshd {
    chain input {
        type filter hook input priority 0
        iifname "walled" tcp flags & (syn | ack) == syn drop
        ip daddr 198.18.1.3 drop
    }
}
RULES

    mkdir -p /run/sshd home strict-home front-home # sshd has the first path compiled in
    ssh-keygen -q -t ed25519 -N '' -C testbed -f host_key
    ssh-keygen -q -t ed25519 -N '' -C testbed -f client_key
    echo "testbed $(<host_key.pub)" >known_hosts
    echo 'Authorised users only.' >banner
    seq -f 'Notice %04g: the file system will be down on Tuesday.' 2000 >notices
    # bash reads this when sshd starts it. The notices end without a newline.
    tee home/.bashrc front-home/.bashrc >strict-home/.bashrc <<'RC'
cd
[ -z "$NOTICES" ] || { cat "$NOTICES"; cat "$NOTICES" >&2; printf 'Welcome\377 '; }
RC

    cat >common_config <<CONFIG
HostKey $DIR/host_key
AuthorizedKeysFile $DIR/client_key.pub
PidFile none
AllowUsers root
AuthenticationMethods publickey
StrictModes no
UsePAM no
UseDNS no
PermitUserRC no
SetEnv HOME=$DIR/home
CONFIG
    add_host plain open 198.18.1.2 22
    add_host gateway open 198.18.1.2 2201
    add_host talkative open 198.18.1.2 2202 "Banner $DIR/banner" \
        "SetEnv HOME=$DIR/home NOTICES=$DIR/notices"
    add_host strict open 198.18.1.2 2203 'MaxStartups 3' 'MaxSessions 2' \
        "SetEnv HOME=$DIR/strict-home"
    add_host refusing open 198.18.1.2 2204 'AuthorizedKeysFile none'
    add_host crowded open 198.18.1.2 2205 'MaxStartups 1'
    add_host lab.example.org open 198.18.1.2 2207
    add_host login.example.org open 198.18.1.2 2206 \
        "SetEnv HOME=$DIR/home SLURM_CONF=/run/testbed/slurm/far/slurm.conf"
    local front=("SetEnv HOME=$DIR/front-home SLURM_CONF=/run/testbed/slurm/far/slurm.conf")
    add_host front1 open 198.18.1.2 2216 "${front[@]}"
    add_host front2 open 198.18.1.2 2217 "${front[@]}"
    add_host front3 open 198.18.1.2 2218 "${front[@]}"
    add_host walled walled 198.18.2.2 22 'DisableForwarding yes'
    add_host fickle walled 198.18.2.2 2291
    add_host doomed walled 198.18.2.2 2292
    add_host inner inner 198.18.3.2 22

    mkdir old bare
    cp -a "$OLD"/x86_64-conda-linux-gnu/sysroot/lib64 old
    find old/lib64 -mindepth 1 -maxdepth 1 ! -name '*.so*' -exec rm -r {} +
    add_root old 2210
    cp --parents -L /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/{libc.so.6,libm.so.6,libgcc_s.so.1} bare
    add_root bare 2211

    printf '#!/bin/sh\ntr -d "\\0" | grep -qx "open sesame"\n' >check-password
    chmod +x check-password
    local asks="pam_exec.so quiet expose_authtok $DIR/check-password"
    local keyless=('AuthenticationMethods any' 'AuthorizedKeysFile none')
    add_pam_host asking 2212 "$asks" "${keyless[@]}"
    add_pam_host asking-gateway 2213 "$asks" "${keyless[@]}"
    add_pam_host wary 2214 "$asks" "${keyless[@]}"
    add_pam_host pushing 2215 pam_permit.so 'AuthenticationMethods publickey,keyboard-interactive'
    cat >>ssh_config <<CONFIG
Host wary-password
    HostName 198.18.1.2
    Port 2214
    PreferredAuthentications password
Host inner
    ProxyJump gateway
Host *
    User root
    IdentityFile $DIR/client_key
    IdentitiesOnly yes
    IdentityAgent none
    HostKeyAlias testbed
    UserKnownHostsFile $DIR/known_hosts
    GlobalKnownHostsFile /dev/null
    StrictHostKeyChecking yes
CONFIG
    # Only inside the testbed, so that a bare `ssh plain` or `ssh://plain` works.
    mount --bind ssh_config /etc/ssh/ssh_config
    publish TESTBED_SSH_DIR="$DIR" TESTBED_SSH_CONFIG="$DIR/ssh_config" TESTBED_OLD_PYTHON="$OLD_PYTHON/bin/python"
}

main "$@"
