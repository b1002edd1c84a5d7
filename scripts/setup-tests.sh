#!/usr/bin/env bash
# Gets all that the tests need: both runtimes with their brokers, the job frameworks, Chromium, Prometheus,
# PostgreSQL, Compose and a Python image.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/system.sh
. scripts/engine.sh
mkdir -p .cache/bin
PATH="$PWD/.cache/bin:$PATH"

installed_programs() {
    local_rabbitmq
    local_redis
    have sidekiq || apt_install ruby-sidekiq
    have chromium || have chromium-browser || have google-chrome || apt_install chromium fonts-dejavu-core
    have git || apt_install git
    local_postgresql
}

# The test makes a cluster of its own. Debian would make one too, and run it as a service.
local_postgresql() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null && return
    programs_only postgresql '*postgresql*'
}

unpacked_programs() {
    make_work_folder
    if ! have prometheus || ! have promtool; then
        say "unpacking Debian's Prometheus into .cache/bin; installed, it would run as a service"
        debian_programs prometheus,promtool usr/bin/prometheus usr/bin/promtool
    fi
    if ! docker compose version >/dev/null 2>&1 && [ ! -x .cache/bin/docker-compose ]; then
        say "unpacking Debian's Compose into .cache/bin"
        debian_programs docker-compose usr/libexec/docker/cli-plugins/docker-compose
    fi
}

java_brokers() {
    local_kafka
    kafka_image
    elasticmq_jars >/dev/null
    sqs_image
    spring_example
}

spring_example() {
    local folder=examples/spring
    local jar=$folder/target/invoices.jar
    [ -f $jar ] && [ -z "$(find $folder/pom.xml $folder/src -newer $jar)" ] && return
    { have javac && have mvn; } || apt_install default-jdk-headless maven
    say "building $jar"
    mvn --quiet --batch-mode --file $folder/pom.xml package
}

bullmq() {
    local folder=examples/jobs
    cmp -s $folder/package.json $folder/node_modules/installed-from.json && return
    have npm || apt_install nodejs npm
    say "installing BullMQ into $folder"
    npm install --prefix $folder --silent --no-package-lock --no-audit --no-fund --ignore-scripts
    cp $folder/package.json $folder/node_modules/installed-from.json
}

# The example needs Go 1.23 or later. Debian 13 has 1.24.
go_toolchain() {
    local minor
    minor=$(go env GOVERSION 2>/dev/null | cut -d. -f2 | grep -o '^[0-9]*') || minor=0
    if [ "$minor" -lt 23 ]; then
        say "unpacking Debian's Go into .cache/go"
        make_work_folder
        bootstrap_debian --variant=extract --include=golang-1.24-go,golang-1.24-src
        mkdir -p .cache/go
        tar --extract --file="$WORK/root.tar" --directory=.cache/go --no-same-owner ./usr/{lib,share}/go-1.24
        ln -sf ../go/usr/lib/go-1.24/bin/go .cache/bin/go
        hash -r
    fi
    go -C examples/go build -o /dev/null .
}

python_image() {
    set_env QUEUELAG_PYTHON_IMAGE "${QUEUELAG_PYTHON_IMAGE:-$(image_for python python:3.13-slim pyproject.toml)}"
}

side_by_side make_venv start_engine
side_by_side rabbitmq_image java_brokers redis_image python_image unpacked_programs installed_programs bullmq go_toolchain
