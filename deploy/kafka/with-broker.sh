#!/usr/bin/env bash
# Runs a command while a temporary broker listens on a port:  with-broker.sh PORT COMMAND...
set -euo pipefail

port=$1 directory=$(mktemp -d)
shift
is_listening() { (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; }
if is_listening; then
  echo "Port $port is in use: choose another." >&2
  exit 1
fi
"$(dirname "$0")/broker.sh" "$port" "$directory" >"$directory/broker.log" 2>&1 &
broker=$!
trap 'kill $broker 2>/dev/null; wait $broker || true; rm -rf "$directory"' EXIT
echo "Starting Kafka on port $port"
until is_listening; do
  kill -0 $broker 2>/dev/null || { cat "$directory/broker.log" >&2; exit 1; }
  sleep 0.2
done
"$@"
