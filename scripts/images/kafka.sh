#!/usr/bin/env bash
# Builds image $1 from Apache's Kafka jars. It meets the same contract as the official one (docs/reference/runtimes.md).
set -euo pipefail
. "$(dirname "$0")/../system.sh"
make_work_folder

unset KAFKA_HOME
local_kafka
cp -r "$(kafka_jars)" "$WORK/libs"

debian_image "$1" default-jre-headless \
    "mkdir -p \"\$1/opt/kafka\" && cp -r '$WORK/libs' \"\$1/opt/kafka/\" && chmod -R a+rX \"\$1/opt/kafka\" &&
     chroot \"\$1\" sh -c 'useradd --create-home appuser && install -d -o appuser /var/lib/kafka/data'" \
    --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8' \
    --change 'USER appuser'
