#!/usr/bin/env bash
# Builds image $1, which meets the same contract as the official one (docs/reference/runtimes.md).
# It has conda-forge's RabbitMQ 4.2 if micromamba is installed, and otherwise Debian's older one.
set -euo pipefail
. "$(dirname "$0")/../system.sh"
make_work_folder

cat >"$WORK/docker-entrypoint.sh" <<'END'
#!/bin/sh
case "$(id -u):$1" in
0:rabbitmq*)
    chown -R rabbitmq /var/lib/rabbitmq
    exec setpriv --reuid rabbitmq --regid rabbitmq --init-groups "$@"
    ;;
esac
exec "$@"
END

packages=rabbitmq-server,procps programs=/usr/lib/rabbitmq/bin install=true
if have micromamba && micromamba create --quiet --yes --always-copy --prefix "$WORK/rabbitmq" \
    --relocate-prefix /opt/rabbitmq --override-channels --channel conda-forge 'rabbitmq-server=4.2.*'; then
    packages=procps,passwd programs=/opt/rabbitmq/lib/rabbitmq/sbin:/opt/rabbitmq/bin
    install="cp -r '$WORK/rabbitmq' \"\$1/opt/\" &&
        chroot \"\$1\" useradd --system --create-home --home-dir /var/lib/rabbitmq rabbitmq &&
        chroot \"\$1\" install -d -o rabbitmq /var/log/rabbitmq &&
        sed -i 's,^SYS_PREFIX=.*,SYS_PREFIX=,' \"\$1/opt/rabbitmq/lib/rabbitmq/sbin/rabbitmq-defaults\""
fi

debian_image "$1" $packages \
    "$install && install -m 755 '$WORK/docker-entrypoint.sh' \"\$1/usr/local/bin/\" &&
     mkdir -p \"\$1/etc/rabbitmq/conf.d\" && rm -f \"\$1/var/lib/rabbitmq/.erlang.cookie\"" \
    --change "ENV PATH=$programs:/usr/local/bin:/usr/sbin:/usr/bin HOME=/var/lib/rabbitmq LANG=C.UTF-8" \
    --change 'ENTRYPOINT ["docker-entrypoint.sh"]' \
    --change 'CMD ["rabbitmq-server"]'
