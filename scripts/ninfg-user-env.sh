# shellcheck shell=sh
# Source this file to set NG_DIR to the tree that it is in, and to put that tree's bin on the PATH.

# bash, zsh and ksh name the file that they are reading. Other shells have it open.
if [ -n "${BASH_VERSION-}" ]; then
    eval 'ninf_file=${BASH_SOURCE[0]}'
elif [ -n "${ZSH_VERSION-}" ]; then
    eval 'ninf_file=${(%):-%x}'
else
    case ${KSH_VERSION-} in
    Version*) eval 'ninf_file=${.sh.file}' ;;
    *) ninf_file=$(find "/proc/$$/fd" -lname '*/ninfg-user-env.sh' 2>/dev/null | tail -n 1) ;;
    esac
fi
ninf_file=$(readlink -f -- "$ninf_file") || ninf_file=
ninf_tree=${ninf_file%/etc/ninfg-user-env.sh}
[ -x "${ninf_tree:-/none}/bin/ninf" ] || ninf_tree=${NG_DIR-}

if [ -x "${ninf_tree:-/none}/bin/ninf" ]; then
    export NG_DIR="$ninf_tree"
    case $PATH in
    "$NG_DIR/bin":*) ;;
    *) export PATH="$NG_DIR/bin:$PATH" ;;
    esac
    unset ninf_file ninf_tree
else
    echo "ninfg-user-env.sh: this shell does not say where the file is; set NG_DIR to the folder above it first" >&2
    unset ninf_file ninf_tree
    false
fi
