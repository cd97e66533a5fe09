# shellcheck shell=sh
# Outlives a server, to end the processes and remove the directories in $1 that it leaves.
# Each line of input is + or -, and then group_NUMBER or directory_HEX.
trap '' HUP INT TERM
while read -r sign name; do
    case $sign in
    +) eval "ninf_$name=" ;;
    -) unset "ninf_$name" ;;
    esac
done
set | while IFS='=' read -r name _; do
    case $name in ninf_group_*) kill -s KILL -- "-${name#ninf_group_}" ;; esac
done
# Those that left their groups are known by a variable. One may fork just as it is killed.
families=$(set | sed -n 's|^ninf_directory_\([0-9a-f]*\)=.*|^NINF_FAMILY=.*/ninf-\1/|p')
for _ in 1 2 3 4 5; do
    [ -n "$families" ] || break
    # shellcheck disable=SC2062 # The patterns come from standard input, and the glob names files.
    found=$(printf '%s\n' "$families" | grep -lsz -f - /proc/[0-9]*/environ | cut -d / -f 3)
    [ -n "$found" ] || break
    echo "$found" | xargs kill -s KILL
done
set | while IFS='=' read -r name _; do
    case $name in ninf_directory_*)
        path=$1/ninf-${name#ninf_directory_}
        # A dying process may still write there, and a routine may have made parts read-only.
        rm -rf "$path" || { sleep 1; chmod -R u+rwx "$path"; rm -rf "$path"; }
        ;;
    esac
done
