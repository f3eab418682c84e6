#!/usr/bin/env bash
# Runs one Apache Kafka broker on loopback, in the foreground, for tests and demos.
#
#   broker.sh PORT DIRECTORY [NAME=VALUE ...]   the directory keeps its data; the rest are broker settings
#   broker.sh fetch                          only download Kafka
#
# Needs Java 17 or later and Maven. CONTROLLER_PORT defaults to PORT + 1.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
jars=${XDG_CACHE_HOME:-$HOME/.cache}/unbait/kafka-$(cksum <"$here/pom.xml" | cut -d' ' -f1)

if [ "${1:-}" != fetch ] && [ $# -lt 2 ]; then
  sed -n '2,7s/^# \{0,1\}//p' "$0" >&2
  exit 2
fi
for program in java $([ -d "$jars" ] || echo mvn); do
  if ! command -v "$program" >/dev/null; then
    echo "Kafka needs Java 17 and Maven: apt-get install default-jre-headless maven" >&2
    exit 3
  fi
done
if [ ! -d "$jars" ]; then
  mvn -q -B -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$jars.$$" >&2
  mv "$jars.$$" "$jars"
fi
[ "$1" != fetch ] || exit 0

port=$1 controller=${CONTROLLER_PORT:-$(($1 + 1))}
mkdir -p "$2"
directory=$(cd "$2" && pwd)
shift 2
cat >"$directory/server.properties" <<EOF
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller
log.dirs=$directory/data
num.partitions=3
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=8388608
$(printf '%s\n' "$@")
EOF

java=(java -Xmx512m -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*")
if [ ! -f "$directory/data/meta.properties" ]; then
  # The word splitting is intended: FORMAT_OPTIONS may hold several, such as --add-scram.
  "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format -c "$directory/server.properties" \
    --cluster-id unbait-local-broker-00 ${FORMAT_OPTIONS:-} >/dev/null
fi
exec "${java[@]}" kafka.Kafka "$directory/server.properties"
