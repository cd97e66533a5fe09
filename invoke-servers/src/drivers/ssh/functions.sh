# shellcheck shell=sh disable=SC2154
# The site's half of logging in and staging. Set first: ninf_token.
# The cache holds HASH/NAME for each file, and HASH/.used, whose age is that of the last use.

ninf_say() { printf '\n%s %s\n' "$ninf_token" "$*"; }

# Without a terminal nothing signals the loss of the login, and the input is not ours to read. So
# during the setup lines a watcher writes empty lines, and ends us all when that fails. It is not
# our child, or a line's `wait` would wait for it.
ninf_watcher=
ninf_watch() {
    { ninf_watcher=$(ninf_watch_output & echo $!); } 3>&1
    trap ninf_unwatch EXIT
}

ninf_watch_output() {
    exec </dev/null >/dev/null 2>&1
    trap '' PIPE TERM
    while sleep 1 3>&- || exit; echo >&3; do
        [ -e /proc/$$/exe ] || exit
    done
    # Behind a wrapper this shell leads no process group.
    # shellcheck disable=SC2046 # a list of numbers
    if kill -s TERM -- -$$; then
        sleep 1
        kill -s KILL -- -$$
    else
        kill -s KILL $$ $(cat /proc/$$/task/$$/children)
    fi
}

ninf_unwatch() {
    [ -z "$ninf_watcher" ] || kill -s KILL "$ninf_watcher" 2>/dev/null || true
    ninf_watcher=
}

# Defines `module` as a login shell would. Each file is tried in a subshell first, since it may exit
# or need bash. The folder, the shell's -e and -u, and what was in PATH are kept.
ninf_find_module() {
    ninf_flags=$- ninf_path=$PATH ninf_folder=$PWD
    set +eu
    for ninf_file in ${MODULESHOME:+"$MODULESHOME/init/sh"} /etc/profile \
        /etc/profile.d/*lmod.sh /etc/profile.d/*modules.sh; do
        # shellcheck disable=SC1090 # the site's files
        case $(. "$ninf_file" >/dev/null; command -v module) in
        *module) . "$ninf_file"; break ;;
        esac
    done
    case :$PATH: in *:"$ninf_path":*) ;; *) PATH=$ninf_path:$PATH ;; esac
    cd "$ninf_folder" || true
    case $ninf_flags in *u*) set -u ;; esac
    case $ninf_flags in *e*) set -e ;; esac
} </dev/null >/dev/null 2>&1

# FILE ARGUMENT...: bash's `source`.
ninf_source() {
    ninf_file=$1
    shift
    case $ninf_file in */*) ;; *) [ ! -f "$ninf_file" ] || ninf_file=./$ninf_file ;; esac
    # shellcheck disable=SC1090 # the user's file
    . "$ninf_file"
}
command -v source >/dev/null || eval 'source() { ninf_source "$@"; }'

# NUMBER LINE: the line gets neither of the protocol's streams.
ninf_setup() {
    ninf_say setup "$1"
    ninf_line=$2
    set --
    case $ninf_line in *'module '*) command -v module >/dev/null || ninf_find_module ;; esac
    eval "$ninf_line" </dev/null >&2 || exit
}

# FOLDER: whether it is ours alone, writable, and on a disk that lets programs run.
ninf_try_cache() {
    ninf_cache=$1
    [ -d "$1" ] || (umask 077 && mkdir -p "$1") || return
    # shellcheck disable=SC3067 # every sh on Linux has -O
    if [ -h "$1" ] && [ "$2" = shared ] || [ ! -O "$1" ] || [ ! -w "$1" ]; then
        echo "$1 is a link, another user's, or read-only"
        return 1
    fi
    [ -x "$1/.probe" ] && return
    chmod 700 "$1" && true >"$1/.probe" && chmod 700 "$1/.probe" || return
    [ -x "$1/.probe" ] && return
    echo "$1 is on a disk that is mounted noexec"
    return 1
}

ninf_find_cache() {
    ninf_cache=
    case ${XDG_CACHE_HOME:-$HOME} in
    /*) ninf_try_cache "${XDG_CACHE_HOME:-$HOME/.cache}/ninf/staged" own && return ;;
    esac
    ninf_try_cache "${TMPDIR:-/tmp}/ninf-staged-$(id -u)" shared || ninf_cache=
    case $ninf_cache in /* | '') ;; *) ninf_cache=$PWD/$ninf_cache ;; esac
}

ninf_describe() {
    set +eufvx
    unset IFS
    # shellcheck disable=SC2034 # for the command that starts the far end
    ninf_home=$HOME ninf_system=$(uname -sm)
    ninf_say system "$ninf_system"
    ninf_find_cache 2>&1
    ninf_say cache "$ninf_cache"
}

# HASH: keeps an entry from being cleaned up. We mark it and then look for a cleaner, which does
# the reverse, so at least one sees the other.
ninf_use() {
    for _ in 1 2 3 4 5; do
        [ -d "$ninf_cache/$1" ] || (umask 077 && mkdir -p "$ninf_cache/$1")
        true >"$ninf_cache/$1/.used"
        [ -d "$ninf_cache/$1/.doomed" ] || { [ -f "$ninf_cache/$1/.used" ] && return; }
        [ -d "$ninf_cache/$1/.doomed" ] && sleep 1
    done
    rmdir "$ninf_cache/$1/.doomed"
}

# Hashes the input. On a site that has none of these tools, it prints nothing.
ninf_hash() { sha256sum || shasum -a 256 || openssl dgst -sha256 -r; } 2>/dev/null

# FILE HASH SIZE
ninf_is_whole() {
    case $(ninf_hash <"$1") in
    "$2"*) ;;
    '') [ $(($(wc -c <"$1"))) = "$3" ] ;;
    *) false ;;
    esac
}

# HASH NAME SIZE: a crash or a purge may have damaged a copy and left its size and date, so all is read.
ninf_has() {
    [ -n "$ninf_cache" ] && ninf_use "$1" && [ -f "$ninf_cache/$1/$2" ] &&
        [ -x "$ninf_cache/$1/$2" ] && ninf_is_whole "$ninf_cache/$1/$2" "$1" "$3"
} 2>/dev/null

ninf_missing() {
    if command -v gzip >/dev/null; then ninf_say missing gzip; else ninf_say missing cat; fi
}

# Removes entries unused for a week, and beyond the newest ten those unused for three hours. Also
# removes what copies that were killed have left.
ninf_clean() (
    cd "$ninf_cache" || exit
    count=0
    # shellcheck disable=SC2012 # the names are hashes
    ls -t -- */.used | while read -r used; do
        entry=${used%/.used} count=$((count + 1)) age=+10080
        [ "$count" -le 10 ] || age=+180
        case $entry in *[!0-9a-f]*) continue ;; esac
        # A pin is a link to the folder of a run or an agent that needs the entry.
        for pin in "$entry"/.pin-*; do [ ! -e "$pin" ] || continue 2; done
        if [ -z "$(find "$used" -mmin $age)" ] || ! mkdir "$entry/.doomed"; then continue; fi
        if [ -z "$(find "$used" -mmin $age)" ] || ! mv "$entry" ".old-$ninf_token-$entry"; then
            rmdir "$entry/.doomed"
        fi
    done
    rm -rf .old-*
    find ./*/".part-ninf"* -mmin +180 -prune -exec rm -rf {} +
) </dev/null >/dev/null 2>&1

# HASH NAME SIZE SENT FILTER: takes SENT bytes from the input. After a failure the shell must
# exit, or it could take the rest of them for commands.
ninf_receive() {
    if ninf_store "$@" 2>&1; then ninf_say stored; else
        ninf_say failed
        exit 1
    fi
}

ninf_store() (
    umask 077
    export LC_ALL=C
    part=$ninf_cache/$1/.part-$ninf_token
    trap 'rm -f "$part"' EXIT
    trap 'exit 1' HUP INT PIPE TERM
    ninf_use "$1" 2>/dev/null
    mkdir -p "$ninf_cache/$1" && true >"$part" || exit
    ninf_say send
    # shellcheck disable=SC2086 # the filter has an argument
    head -c "$4" | $5 >"$part" || exit
    ninf_is_whole "$part" "$1" "$3" || { echo 'the copy differs from the original' && exit 1; }
    chmod 500 "$part" && mv -f "$part" "$ninf_cache/$1/$2"
)

# ENTRY HASH/NAME PATH: shows a stored file below another entry. It stays there when its own is cleaned up.
# shellcheck disable=SC3013 # every sh on Linux has -ef
ninf_link() {
    ninf_file=$ninf_cache/$2 ninf_link=$ninf_cache/$1/$3 ninf_new=$ninf_cache/$1/.part-$ninf_token
    [ "$ninf_link" -ef "$ninf_file" ] && return
    [ -d "${ninf_link%/*}" ] || (umask 077 && mkdir -p "${ninf_link%/*}") || return
    ln "$ninf_file" "$ninf_new" 2>/dev/null || ln -s "$ninf_file" "$ninf_new" || return
    mv -f "$ninf_new" "$ninf_link" || [ "$ninf_link" -ef "$ninf_file" ]
}

# Passes its input on, line by line.
ninf_tell() {
    while IFS= read -r ninf_line || [ -n "$ninf_line" ]; do ninf_say line "$ninf_line"; done
    ninf_say end
}

# FOLDER
ninf_names() { { [ ! -d "$1" ] || ls "$1"; } | ninf_tell; }

# LOADER PROGRAM FOLDER: lists what would be loaded, and runs nothing of the program. The search
# goes through the folder, if there is one, and then through $ninf_libraries.
ninf_trace() {
    LD_LIBRARY_PATH=$3${3:+${ninf_libraries:+:}}$ninf_libraries \
        LD_TRACE_LOADED_OBJECTS=1 LD_BIND_NOW=1 LD_WARN=1 "$1" "$2"
} </dev/null 2>&1

ninf_list() { ninf_trace "$@" | ninf_tell; }

ninf_loads() {
    case $(ninf_trace "$@") in *'not found'* | *'undefined symbol'*) false ;; *' => '*) ;; *) false ;; esac
}

# ENTRY: the hash of a launcher and its libraries.
ninf_hash_launcher() { cat "$ninf_cache/$1"/bin/* "$ninf_cache/$1"/lib/* | ninf_hash; } 2>/dev/null

# LOADER ENTRY MAY_RUN_ALONE: whether $ninf_program loads as it is, or else through the entry's
# launcher, which then takes its place.
ninf_can_load() {
    "$3" && ninf_loads "$1" "$ninf_program" '' && return
    ninf_entry=$ninf_cache/$2 ninf_loader=$ninf_cache/$2/lib/${1##*/}
    [ -f "$ninf_entry/.hash" ] && ninf_use "$2" || return
    [ -f "$ninf_loader" ] || ninf_loader=$1
    IFS= read -r ninf_line <"$ninf_entry/.hash"
    [ "$ninf_line" = "$(ninf_hash_launcher "$2")" ] &&
        ninf_loads "$ninf_loader" "$ninf_program" "$ninf_entry/lib" &&
        ninf_program=$ninf_entry/bin/${ninf_program##*/}
} 2>/dev/null

# ENTRY NAME TEXT
ninf_write_launcher() (
    umask 077
    part=$ninf_cache/$1/.part-$ninf_token
    mkdir -p "$ninf_cache/$1/bin" && printf %s "$3" >"$part" && chmod 500 "$part" &&
        mv -f "$part" "$ninf_cache/$1/bin/$2" || exit
    ninf_hash_launcher "$1" >"$part"
    mv -f "$part" "$ninf_cache/$1/.hash"
)

# PROGRAM: hashes it, with the present state of the files and variables that its build has read.
ninf_hash_build() {
    {
        cat "$1"
        grep ^/ "$1.inputs" | tr '\n' '\0' | xargs -0 stat -L -c '%n %s %y'
        grep -v ^/ "$1.inputs" | while read -r ninf_name; do printenv "$ninf_name" || echo; done
        env | grep -E '^(OMPI|MPICH|I_MPI)_(CC|CXX|FC|F90)=' | sort
    } | ninf_hash
} 2>/dev/null

# ENTRY NAME: sets ninf_program to where a build with the present tools goes, and says whether one
# is there that is whole, up to date and can be loaded.
ninf_find_build() {
    ninf_use "$1"
    ninf_tools=$(echo "$PATH $LD_LIBRARY_PATH $CC $CXX $FC $MPICC" | cksum)
    ninf_program=$ninf_cache/$1/built-${ninf_tools%% *}/$2
    [ -x "$ninf_program" ] && ninf_line=$(cat "$ninf_program.hash") && [ -n "$ninf_line" ] &&
        [ "$ninf_line" = "$(ninf_hash_build "$ninf_program")" ] &&
        case $(ldd "$ninf_program" 2>&1) in *'=> not found'*) false ;; esac
} </dev/null 2>/dev/null

# TREE COMMAND...: builds $ninf_program from the sources in the tree. Its last line is then `built`.
ninf_build() {
    ninf_watch
    (
        umask 077
        tree=$1 part=$1/.part-$ninf_token built=$1/.part-$ninf_token/${ninf_program##*/}
        trap 'rm -rf "$part"' EXIT
        trap 'exit 1' HUP INT PIPE TERM
        shift
        cd "$tree/src" && mkdir -p "$part" "${ninf_program%/*}" || exit
        NG_DIR=$tree NO_COLOR=1 "$@" -o "$part" --inputs-into "$part/.inputs" >/dev/null || exit
        ! ldd "$built" | grep '=> not found' || exit
        tr '\0' '\n' <"$part/.inputs" >"$built.inputs"
        ninf_hash_build "$built" >"$built.hash"
        mv -f "$built" "$built.inputs" "$built.hash" "${ninf_program%/*}" && echo built
    ) </dev/null 2>&1 | ninf_tell
    ninf_unwatch
}

# PID SECRET HOST FOLDER: joins this login's streams to a far end that has lost its own.
ninf_attach() {
    read -r ninf_host </proc/sys/kernel/hostname
    [ "$ninf_host" = "$3" ] || { ninf_say elsewhere "$ninf_host"; return; }
    # shellcheck disable=SC3067 # every sh on Linux has -O
    if ! kill -s 0 "$1" 2>/dev/null || [ ! -O "$4" ] || [ ! -p "$4/knock" ]; then
        ninf_say gone
        return
    fi
    ninf_pipe=$4/$ninf_token
    mkfifo "$ninf_pipe.in" "$ninf_pipe.out" || return
    exec 3<&0 4<>"$ninf_pipe.in"
    cat <&3 >&4 &
    exec 4>&-
    printf '%s %s\n' "$2" "$ninf_token" 1<>"$4/knock"
    cat "$ninf_pipe.out"
    kill $! 2>/dev/null
    rm -f "$ninf_pipe.in" "$ninf_pipe.out"
}
