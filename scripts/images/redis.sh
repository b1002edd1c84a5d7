#!/usr/bin/env bash
# Builds image $1 from Debian's Redis. It meets the same contract as the official one (docs/reference/runtimes.md).
set -euo pipefail
. "$(dirname "$0")/../system.sh"
make_work_folder

debian_image "$1" redis-server "chroot \"\$1\" install -d -o redis /data" \
    --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8' \
    --change 'WORKDIR /data' \
    --change 'USER redis' \
    --change 'CMD ["redis-server"]'
