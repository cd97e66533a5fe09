#!/usr/bin/env bash
# Runs a command in which Cargo builds for a processor and for glibc 2.17, on an x86-64 machine.
# The compilers come from conda-forge, through micromamba, and stay in target/toolchain.
set -euo pipefail

case $#:${1-} in
[01]:*) echo "Usage: $0 x86_64|aarch64 COMMAND [ARGUMENT...]" >&2 && exit 2 ;;
*:x86_64 | *:aarch64) machine=$1 && shift ;;
*) echo "error: there is no toolchain for $1; choose x86_64 or aarch64" >&2 && exit 2 ;;
esac

prefix=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)/target/toolchain
if [[ ! -e $prefix/.complete ]]; then
    command -v micromamba >/dev/null || { echo "error: \`micromamba\` is not on PATH" >&2 && exit 1; }
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge rust=1.94 \
        rust-std-aarch64-unknown-linux-gnu gcc_impl_linux-{64,aarch64} sysroot_linux-{64,aarch64}=2.17 >&2
    # These files would put this folder on the run path of every program.
    find "$prefix/lib/gcc" -name specs -delete
    touch "$prefix/.complete"
fi

target=$machine-unknown-linux-gnu tools=$prefix/bin/$machine-conda-linux-gnu
variable=${target//-/_}
exec env PATH="$prefix/bin:$PATH" CARGO="$prefix/bin/cargo" CARGO_BUILD_TARGET="$target" \
    "CARGO_TARGET_${variable^^}_LINKER=$tools-gcc" "CC_$variable=$tools-gcc" "AR_$variable=$tools-ar" \
    TARGET_CC="$tools-gcc" STRIP="$tools-strip" OBJCOPY="$tools-objcopy" "$@"
