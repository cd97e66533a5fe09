# Source this file to set NG_DIR to the tree that it is in, and to put that tree's bin on the PATH.

# csh does not name the file that it is reading, but it has the file open.
set ninf_tree = "`find /proc/$$/fd -lname '*/etc/ninfg-user-env.csh' -printf '%l\n' | sed -n '1s,/etc/[^/]*csh,,p'`"
if ( ! -x "$ninf_tree/bin/ninf" && $?NG_DIR ) then
    set ninf_tree = "$NG_DIR"
endif

if ( -x "$ninf_tree/bin/ninf" ) then
    setenv NG_DIR "$ninf_tree"
    if ( "$path[1]" != "$NG_DIR/bin" ) setenv PATH "$NG_DIR/bin:$PATH"
else
    sh -c 'echo "ninfg-user-env.csh: this shell does not say where the file is; set NG_DIR to the folder above it first" >&2'
endif
unset ninf_tree
