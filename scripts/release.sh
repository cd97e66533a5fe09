#!/usr/bin/env bash
# Builds the tarballs, the wheels and the crates of a release, and tries those for this machine.
# It publishes nothing.
set -euo pipefail

usage() { echo "Usage: $0 [DIR]    (by default target/dist)"; }
die() {
    echo "error: $*" >&2
    exit 1
}
case $#:${1-} in
1:-h | 1:--help) usage && exit ;;
1: | 1:-*) usage >&2 && exit 2 ;;
0: | 1:*) ;;
*) usage >&2 && exit 2 ;;
esac

for tool in cargo cc git micromamba python3 readelf; do
    command -v "$tool" >/dev/null || die "\`$tool\` is not on PATH; docs/developing.md says what a release needs"
done
source=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
changes=$(git -C "$source" status --short)
[[ -z $changes ]] || die "a release is made of a commit; commit or stash these first:"$'\n'"$changes"
out=$(realpath -m -- "${1:-$source/target/dist}")
mkdir -p "$out"
cd "$source"
umask 022
# Or `ninf new` would send users to this folder.
export NINF_SOURCE=${NINF_SOURCE-}
# Link-time optimisation takes minutes, so a build from a checkout goes without it.
export CARGO_PROFILE_RELEASE_LTO=fat CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{made,try}
python3 -m venv "$work/venv"

for machine in aarch64 x86_64; do
    echo "== The tarball for $machine"
    scripts/toolchain.sh $machine scripts/install.sh "$work/tree"
    rm "$work/tree/lib/.ninf-build"
    # libninf.so is linked from libninf.a, so it speaks for both.
    glibc=$(readelf -VW "$work/tree"/{bin/ninf,lib/libninf.so} | grep -oP 'GLIBC_\K2\.\d+' | sort -V | tail -n 1)
    ((${glibc#2.} <= 17)) || die "the programs for $machine need glibc $glibc"
    version=$(sed -n 's/^Version: //p' "$work/tree/lib/pkgconfig/ninf.pc")
    name=ninf-$version-$machine-linux-glibc2.17
    # The manual, and what the Rust project of `ninf new` depends on.
    git archive --prefix=share/ninf/source/ HEAD | tar -x -C "$work/tree"
    mkdir "$work/tree/share/doc"
    ln -s ../ninf/source "$work/tree/share/doc/ninf"
    mv "$work/tree" "$work/$name"
    tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$(git log -1 --format=%ct)" \
        -czf "$work/made/$name.tar.gz" "$name"
    rm -r "${work:?}/$name"

    echo "== The wheel for $machine"
    # The tag covers the tree, and maturin fails if the extension module needs more.
    MATURIN_PEP517_ARGS="--locked --compatibility manylinux_2_17" scripts/toolchain.sh $machine \
        "$work/venv/bin/pip" wheel --no-deps --wheel-dir "$work/made" ./bindings/python
done

echo "== The crates"
scripts/crates.sh --target-dir "$work/target"
cp "$work"/target/package/*.crate "$work/made"

echo "== Trying them"
"$work/venv/bin/pip" install --quiet "$work"/made/*x86_64.whl
cd "$work/try"
tar -xzf "../made/$name.tar.gz"
mv "$name" moved
cat >sum.idl <<'IDL'
Module sum;
Define add(IN int a, IN int b, OUT int *c) { *c = a + b; }
IDL
cat >client.c <<'C'
#include <grpc.h>
int main(void) { return grpc_error_string(GRPC_NO_ERROR) == 0; }
C
cat >client.py <<'PYTHON'
import ninf

with ninf.site("local") as site:
    assert site.handle(ninf.load("sum.idl")).add(a=40, b=2) == 42
PYTHON
for bin in "$PWD/moved/bin" "$work/venv/bin"; do
    # shellcheck disable=SC2016 # the inner shell expands it
    "$source/scripts/without-rust.sh" env -u NG_DIR -u NINF_CONFIG -u NINF_SITE HOME="$PWD" \
        sh -ec 'PATH=$0:$PATH
            . "$(ninf prefix)/etc/ninfg-user-env.sh"
            "$NG_DIR/bin/ng_version"
            PATH=$0:$PATH
            rm -f sum client
            ninf build sum.idl -o .
            ninf call ./sum add a=40 b=2 | grep -w 42
            ng_cc -o client client.c
            ./client' "$bin" || die "the commands in $bin do not work"
done
XDG_CACHE_HOME=$PWD/cache "$source/scripts/without-rust.sh" "$work/venv/bin/python" -I client.py
moved/bin/ninf new rust >/dev/null
(cd rust && cargo run --quiet --target-dir "$work/target")

cd "$work/made"
sha256sum -- * >../SHA256SUMS
mv -- * ../SHA256SUMS "$out"
echo "Ninf $version, for glibc 2.17 or later, is in $out"
