#!/bin/sh
# Builds Ninf and installs it under PREFIX. The tree can be moved, and needs no Rust afterwards.
set -eu

usage() {
    echo "Usage: $0 [--debug] PREFIX"
    echo "  --debug  install an unoptimised build, which compiles sooner"
}

folder=release build='--release -p ninf-cli -p ninf-c'
case ${1-} in
# Naming a test gives the dependencies their features of `cargo test --workspace`, so the two share a build.
--debug) folder=debug build='--workspace --exclude ninf-python --lib --bin ninf --test invoke_server' && shift ;;
-h | --help) usage && exit ;;
esac
case $#:${1-} in
1: | 1:-*) usage >&2 && exit 2 ;;
1:*) ;;
*) usage >&2 && exit 2 ;;
esac

cargo=${CARGO:-cargo}
cc=${TARGET_CC:-${CC:-cc}}
strip=${STRIP:-strip}
for tool in "$cargo" "${cc%% *}" "$strip"; do
    command -v "$tool" >/dev/null || {
        echo "error: \`$tool\` is not on PATH; installing needs Rust, a C compiler and binutils" >&2
        exit 1
    }
done

source=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
mkdir -p -- "$1/bin" "$1/etc" "$1/include" "$1/lib/pkgconfig"
prefix=$(CDPATH='' cd -- "$1" && pwd)
manifest=$source/Cargo.toml

# shellcheck disable=SC2086 # a list of words
"$cargo" build --manifest-path "$manifest" $build
built=$("$cargo" metadata --manifest-path "$manifest" --format-version 1 --no-deps |
    sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}$folder
version=$("$cargo" pkgid --manifest-path "$manifest" ninf-cli | sed 's/.*[#@]//')
system_libraries='-lpthread -ldl -lrt -lm'

# Each file is made here and then renamed, so that a program in use is never half-written.
work=$(mktemp -d "$prefix/.install.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# put MODE PATH: installs $work/new as PATH. An unchanged file keeps its date, for make's sake.
put() {
    chmod "$1" "$work/new"
    if cmp -s "$work/new" "$prefix/$2"; then rm "$work/new"; else mv -f "$work/new" "$prefix/$2"; fi
}

# The slow steps are skipped when their input is the same file as last time.
stamp=$(stat -c '%n %s %y' "$built/ninf" "$built/libninf.a" "$source/scripts/install.sh" | cksum)
if [ "$stamp" != "$(cat "$prefix/lib/.ninf-build" 2>/dev/null)" ] ||
    ! ls "$prefix/bin/ninf" "$prefix/lib/libninf.a" "$prefix/lib/libninf.so" >/dev/null 2>&1; then
    "$strip" --strip-debug -o "$work/new" "$built/ninf"
    put 755 bin/ninf
    "$strip" --strip-debug -D -R .llvmbc -R .llvmcmd -o "$work/new" "$built/libninf.a"
    put 644 lib/libninf.a

    # From the static library, since a cdylib does not export the variadic functions written in C.
    echo '{ global: grpc_*; ninf_*; local: *; };' >"$work/exports"
    wanted=$(readelf -sW "$prefix/lib/libninf.a" |
        awk '$5 == "GLOBAL" && $7 != "UND" && $8 ~ /^(grpc|ninf)_[a-z0-9_]*$/ { print "-Wl,-u," $8 }')
    # shellcheck disable=SC2086 # these are lists of words
    $cc -shared -o "$work/new" -Wl,-soname,libninf.so -Wl,--version-script="$work/exports" \
        -Wl,--gc-sections -Wl,-z,nodelete $wanted "$prefix/lib/libninf.a" $system_libraries
    put 755 lib/libninf.so
    echo "$stamp" >"$prefix/lib/.ninf-build"
fi

for name in ng_cc ng_gen ng_gen_nrf ng_hostname ng_version; do
    [ "$(readlink "$prefix/bin/$name")" = ninf ] || ln -sf ninf "$prefix/bin/$name"
done
for type in Local SSH Slurm Srun SGE Condor PBS DRMAA GT2c; do
    name=ng_invoke_server.$type
    [ "$(readlink "$prefix/bin/$name")" = ninf ] || ln -sf ninf "$prefix/bin/$name"
done

for file in "$source"/ninf-idl/include/* "$source"/bindings/c/include/*; do
    cp "$file" "$work/new"
    put 644 "include/${file##*/}"
done
cp "$source/scripts/template.mk" "$work/new"
put 644 lib/template.mk
for name in ninfg-user-env.sh ninfg-user-env.csh; do
    cp "$source/scripts/$name" "$work/new"
    put 644 "etc/$name"
done

# For makefiles that name Ninf-G's libraries themselves.
for name in nggrpc ngclient ngexecutable ngcommon ngnet ngutility; do
    echo "/* A linker script. */ INPUT(-l:libninf.a $system_libraries)" >"$work/new"
    put 644 "lib/lib$name.a"
done

cat >"$work/new" <<EOF
prefix=\${pcfiledir}/../..
includedir=\${prefix}/include
libdir=\${prefix}/lib

Name: ninf
Description: The GridRPC C API of Ninf
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -Wl,-rpath,\${libdir} -lninf
Libs.private: $system_libraries
EOF
put 644 lib/pkgconfig/ninf.pc

echo "Installed Ninf $version in $prefix. Put its bin on PATH, or source its etc/ninfg-user-env.sh, which also sets NG_DIR."
