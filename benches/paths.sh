#!/bin/bash
# The proxy benchmark in network namespaces of its own: on loopback, across a link of 20 Mbit/s, and at a round trip
# of 40 ms with and without 1% loss each way. Needs root, iproute2 and Python.
#
#   [ONLY=PART_OF_A_TITLE] [SOURCE=FOLDER_OF_CODE] benches/paths.sh [BUILT_BENCHMARK]
set -euo pipefail
cd "$(dirname "$0")/.."

bench=${1:-$(cargo bench --bench proxy --no-run 2>&1 | sed -n 's/.*Executable .*(\(.*\))$/\1/p')}
guest=mcpwire-$$-guest host=mcpwire-$$-host

# measure TITLE loopback|RATEmbit|LOSS_PERCENT BENCHMARK_ARGUMENTS...
measure() (
  [[ $1 == *"${ONLY:-}"* ]] || return 0
  cable=
  trap '[[ -z $cable ]] || kill "$cable"; ip netns delete "$guest"; ip netns delete "$host"' EXIT
  ip netns add "$guest"
  ip netns add "$host"
  if [[ $2 == loopback || $2 == *mbit ]]; then
    ip -n "$guest" link add name near type veth peer name far
  else
    exec 3< <(exec ip netns exec "$guest" python3 benches/delay.py 20 "$2")
    cable=$!
    read -r -u 3
  fi
  ip -n "$guest" link set far netns "$host"
  ip -n "$guest" addr add 198.18.0.1/24 dev near
  ip -n "$host" addr add 198.18.0.2/24 dev far
  ip -n "$guest" link set near up txqueuelen 10000
  ip -n "$host" link set far up txqueuelen 10000
  ip -n "$guest" link set lo up
  ip -n "$host" link set lo up
  if [[ $2 == *mbit ]]; then
    tc -n "$guest" qdisc add dev near root tbf rate "$2" burst 16k latency 50ms
    tc -n "$host" qdisc add dev far root tbf rate "$2" burst 16k latency 50ms
  fi
  # The kernel's usual congestion control, which is also QUIC's here.
  ip -n "$guest" route replace 198.18.0.0/24 dev near congctl cubic
  ip -n "$host" route replace 198.18.0.0/24 dev far congctl cubic
  far=(--namespace "$host" --address 198.18.0.2)
  [[ $2 != loopback ]] || far=(--namespace "$guest" --address 127.0.0.1)
  printf '\n%s\n\n' "$1"
  ip netns exec "$guest" "$bench" "${far[@]}" --source "${SOURCE:-}" "${@:3}"
)

measure "Loopback" loopback --rounds "${ROUNDS:-11}"
measure "20 Mbit/s, source code" 20mbit --rounds 3 --small 50 --burst 200 --large 5
measure "20 Mbit/s, random bytes in base64" 20mbit --only ssh,quic,tcp --rounds 1 --small 50 --burst 200 --large 5 --result noise
measure "40 ms" 0 --rounds 3 --small 20 --burst 200 --large 8
measure "40 ms, 1% loss" 1 --only 'ssh$,quic,tcp' --rounds 1 --small 20 --burst 200 --large 5
