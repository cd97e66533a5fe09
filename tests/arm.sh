#!/usr/bin/env bash
# Runs the core and C tests on 64-bit ARM under qemu, and then calls an ARM worker from this machine.
# It needs root on an x86-64 Debian with Linux 6.7 or later, and micromamba. `.ci/run` does not run it.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/testbed/common.sh"
cd "$HERE/../.."
work=$PWD/target/arm

if [[ ${1-} != --inside ]]; then
    apt_install qemu-user-static gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    scripts/install.sh --debug "$work/client"
    # In a user namespace, the kernel's table of interpreters is that namespace's own.
    exec unshare --user --map-root-user --mount tests/arm.sh --inside "$@"
fi
shift
mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu

# These commands make a shell look like one on an ARM machine.
mkdir -p "$work/bin"
for tool in gcc ar nm objcopy strip; do ln -sf "/usr/bin/aarch64-linux-gnu-$tool" "$work/bin/$tool"; done
ln -sf gcc "$work/bin/cc"
printf '#!/bin/sh\n/bin/uname "$@" | sed s/x86_64/aarch64/\n' >"$work/bin/uname"
chmod +x "$work/bin/uname"

# There is no compiler for C++ or Fortran here, so those tests stay ignored.
on_arm() {
    CARGO_TARGET_DIR=$work/build CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=/usr/bin/gcc \
        CXX=no-c++ FC=no-fortran PATH=$work/bin:$PATH scripts/toolchain.sh aarch64 "$@"
}
skipped=(
    # These reset their PATH, and so would find this machine's compiler.
    the_tree_works_after_a_move
    a_users_makefile_includes_ours_and_compiles_with_ng_cc
    # These need a seccomp filter, which qemu refuses.
    where_system_calls_cannot_be_trapped
    copies_and_links_of_the_users_files_are_private_too
    # Under qemu, starting a program that is not there seems to succeed.
    a_build_without_mpi_says_what_to_install
    # This takes over ten minutes here.
    a_killed_sweep_resumes_from_its_journal
)
on_arm cargo test --workspace --exclude ninf-python --test e2e --test installed --no-fail-fast -- \
    "${skipped[@]/#/--skip=}" "$@" || failed=1
on_arm scripts/install.sh --debug "$work/client/targets/aarch64"

# A command stands in for ssh, since qemu runs only in this namespace.
rm -rf "$work/project"
mkdir -p "$work/project/"{home,arm}
cd "$work/project"
printf '#!/bin/sh\nHOME=%q PATH=%q exec /bin/sh\n' "$PWD/home" "$work/bin:$PATH" >login
chmod +x login
cat >m.idl <<'IDL'
Module m;
Globals { #include <sys/utsname.h> }
Define machine(IN int n, IN double x[n], OUT double *sum, OUT string *name)
{
    static struct utsname about;
    uname(&about);
    *name = about.machine;
    for (int i = 0; i < n; i++) *sum += x[i];
}
IDL
cat >ninf.toml <<'TOML'
sites.copied = { url = "ssh://arm", ssh_command = "./login", path = "relay", builds.aarch64 = "arm/m" }
sites.built = { url = "ssh://arm", ssh_command = "./login", path = "relay", build = "site" }
TOML
"$work/client/bin/ninf" build m.idl
PATH=$work/bin:$PATH "$work/client/targets/aarch64/bin/ninf" build m.idl -o arm
for site in copied built; do
    "$work/client/bin/ninf" call ./m machine x='[1,2]' --on $site | grep -Fx '{"sum": 3.0, "name": "aarch64"}'
done
exit "${failed-0}"
