# shellcheck shell=sh disable=SC2154 # prompts.rs puts the definitions in front
# What ssh runs in place of a prompt, also for a jump host. $1 is the question.

if [ -n "$ninf_theirs" ]; then
    [ "$DISPLAY" != none ] || unset DISPLAY
    [ -z "$SSH_ASKPASS_PROMPT" ] || exec "$ninf_theirs" "$1"
    "$ninf_theirs" "$1" && exit
fi

if [ -z "$ninf_terminal" ]; then
    case $SSH_ASKPASS_PROMPT:$1 in
    none:*) exit ;;
    confirm:* | *'(yes/no'*) echo no && exit ;;
    # ssh then goes on to the next key.
    :'Enter passphrase for'*) exit 1 ;;
    esac
    # ssh would take any other refusal for an empty password, and send it.
    printf '%s: %s\n' "$ninf_unanswered" "$1" >&2
    kill -s KILL "$PPID"
    exit 1
fi

# This is not our controlling terminal, so it can be read from the background.
exec 3<>"$ninf_terminal"
if [ "$SSH_ASKPASS_PROMPT" = none ]; then
    printf '%s\n' "$1" >&3
    exit
fi
echo >>"$ninf_asked"
# Logins to several sites take turns, and a progress bar pauses.
if command -v flock >/dev/null; then flock 3; fi
case $SSH_ASKPASS_PROMPT:$1 in
confirm:* | *'(yes/no'*) ;;
*)
    trap 'stty echo <&3; echo >&3' EXIT
    trap 'exit 1' HUP INT TERM
    stty -echo <&3
    ;;
esac
# A progress bar may be on the line.
printf '\r\033[K%s' "$1" >&3
# What is typed once the client has been stopped is meant for the shell.
ninf_is_in_front() {
    # shellcheck disable=SC2046 # a list of numbers
    set -- $(sed 's/.*) //' "/proc/$ninf_client/stat")
    [ "$1" != T ] && [ "${3:-gone}" = "$6" ]
}
if ! IFS= read -r ninf_answer <&3 || ! ninf_is_in_front; then
    kill -s KILL "$PPID"
    exit 1
fi
printf '%s\n' "$ninf_answer"
