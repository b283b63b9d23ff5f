# The agents of test_chaos.py. Each run adds its id to its task's work, and says where it is for as long as it executes.
notes=$1
set -- $(sed -n 's/^ *job: //p' | head -n 1)
key=$1 kind=$2
read -r host </proc/sys/kernel/hostname
beat() { echo "$TOWER_RUN $host" >>"$notes/$key.beats"; }
call() {
    until curl -sf --noproxy '*' -H "Authorization: Bearer $TOWER_TOKEN" -d "$2" "${TOWER_MCP_URL%/mcp}/call/$1"; do
        sleep 0.1 && beat
    done
}

beat
mkdir -p work
[ -e "work/$key" ] && is_first= || is_first=1
echo "$TOWER_RUN" >>"work/$key"
for _ in 1 2; do sleep 0.1 && beat; done
while [ -e "$notes/hold.$host" ]; do : >"$notes/$key.held.$host" && sleep 0.1 && beat; done

case $kind in
retried) if [ "$is_first" ]; then : >"broken-$key"; else rm -f "broken-$key"; fi ;;
relayed) call send "{\"to\": \"finisher\", \"body\": \"job: $key plain\"}" ;;
esac
call report '{"outcome": "done", "summary": "Did it."}'
beat
