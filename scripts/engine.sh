# Finding or starting a Docker engine, and finding or building images for it.

engine_answers() { timeout 20 docker info >/dev/null 2>&1; }

engine_refuses_us() { [[ $(timeout 20 docker info 2>&1) == *"permission denied"* ]]; }

start_engine() {
    engine_answers && return
    [ -z "${DOCKER_HOST:-}" ] || die "no Docker engine answers at DOCKER_HOST. Start it, or unset the variable."
    local installed=false
    if ! engine_refuses_us && ! PATH="$PATH:/usr/sbin" command -v dockerd >/dev/null; then
        apt_install docker.io
        installed=true
    fi
    command -v docker >/dev/null || apt_install docker-cli
    engine_answers && return
    if engine_refuses_us; then
        say "an engine is running"
    elif [ -d /run/systemd/system ]; then
        say "starting the docker service"
        as_root systemctl start docker
    else
        say "starting dockerd, with the firewall left alone; its log is .cache/dockerd.log"
        mkdir -p .cache
        forget_dead_engine
        as_root setsid --fork dockerd --group "$(id -gn)" --iptables=false --ip6tables=false \
            --ip-forward=false --ip-masq=false </dev/null >.cache/dockerd.log 2>&1
    fi
    for _ in $(seq 90); do
        engine_answers && return
        if engine_refuses_us; then
            $installed || die "you may not use its socket. Join the docker group, log in again and rerun."
            say "giving you the new engine's socket until it restarts; for good, join the docker group"
            as_root chown "$(id -u)" /var/run/docker.sock
        fi
        sleep 1
    done
    die "the engine did not answer: $(docker info 2>&1 | tail -n 3; tail -n 20 .cache/dockerd.log 2>/dev/null)"
}

# A killed engine leaves pid files, and will not start if their numbers now belong to other processes.
forget_dead_engine() {
    local file
    for file in /var/run/docker.pid /var/run/docker/containerd/containerd.pid; do
        if as_root test -f "$file" &&
            ! ps -o stat=,comm= -p "$(as_root cat "$file")" | grep -qE '^[^Z]+ (dockerd|containerd)$'; then
            as_root rm -f "$file"
        fi
    done
}

have_image() { docker image inspect "$1" >/dev/null 2>&1; }

pull() { have_image "$1" || timeout 900 docker pull --quiet "$1" >/dev/null 2>&1; }

# image_for NAME OFFICIAL [FILE...]
# Prints the official image if it can be had, else a local one, built on first need by scripts/images/NAME.sh.
image_for() {
    local name=$1 official=$2 local_image
    shift 2
    if pull "$official"; then
        echo "$official"
        return
    fi
    # The tag follows the recipe and the files, so the image is built again when they change.
    local_image="queuelag/$name:local-$(cat scripts/images/"$name".sh "$@" | cksum | cut -d' ' -f1)"
    if ! have_image "$local_image"; then
        say "cannot pull $official; building $local_image from packages"
        scripts/images/"$name".sh "$local_image" >&2 || die "could not build $local_image."
    fi
    echo "$local_image"
}

# broker_image NAME [FILE...]
broker_image() {
    local name=$1 variable official
    variable=QUEUELAG_$(tr '[:lower:]' '[:upper:]' <<<"$name")_IMAGE
    shift
    official=$(.venv/bin/python -c "from pytest_queuelag.settings import Settings; print(Settings().${name}_image)")
    set_env "$variable" "${!variable:-$(image_for "$name" "$official" "$@")}"
}

rabbitmq_image() { broker_image rabbitmq; }

kafka_image() { broker_image kafka pytest_queuelag/brokers/kafka/pom.xml; }

redis_image() { broker_image redis; }

# After kafka_image: a local one takes its Java from that.
sqs_image() { broker_image sqs pytest_queuelag/brokers/sqs/pom.xml; }
