# A builder that runs the lines of its briefing that begin with `do: `. backlog.py describes the steps.
notes=$1 python=$2
briefing=$(cat)

task() {
    name=$1 attempt=1
    while [ -e "$notes/$name.$attempt" ]; do attempt=$((attempt + 1)); done
    printf '%s\n' "$briefing" >"$notes/new.$$" && mv "$notes/new.$$" "$notes/$name.$attempt"
}
write() {
    case $1 in */*) mkdir -p "${1%/*}" ;; esac
    printf '%s\n' "${2-$name}" >"$1"
}
on() { [ "$attempt" != "$1" ] || { shift && "$@"; }; }
hold() { until [ -e "$notes/${1-$name}.released" ]; do sleep 0.02; done; }
spend() { echo "{\"total_cost_usd\": $1}"; }
call() { "$python" -m tower call "$@"; }
report() { call report "{\"outcome\": \"$1\", \"summary\": \"${2-Reported $1.}\"}"; }

eval "$(printf '%s\n' "$briefing" | sed -n 's/^ *do: //p')"
exit 0
