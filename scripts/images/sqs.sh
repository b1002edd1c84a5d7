#!/usr/bin/env bash
# Builds image $1 from ElasticMQ's jars. It meets the same contract as the official one (docs/reference/runtimes.md).
set -euo pipefail
. "$(dirname "$0")/../system.sh"
make_work_folder

. ./.env
cp -r "$(elasticmq_jars)" "$WORK/libs"
chmod -R a+rX "$WORK/libs"
cat >"$WORK/Dockerfile" <<END
FROM $QUEUELAG_KAFKA_IMAGE
COPY libs /opt/elasticmq/libs
ENTRYPOINT ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dconfig.file=/opt/elasticmq.conf", \
    "-cp", "/opt/elasticmq/libs/*", "org.elasticmq.server.Main"]
CMD []
END
docker build --quiet --tag "$1" "$WORK" >"$WORK/log" 2>&1 || die "$(cat "$WORK/log")"
