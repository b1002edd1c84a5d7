#!/usr/bin/env bash
# Builds image $1, on which compose/Dockerfile builds as on the official Python image, but without a network.
set -euo pipefail
. "$(dirname "$0")/../system.sh"
make_work_folder

.venv/bin/uv pip install --quiet --python-version 3.13 --target "$WORK/packages" \
    --requirements pyproject.toml --all-extras hatchling
cat >"$WORK/pip.conf" <<'END'
[global]
no-index = true
no-build-isolation = false
break-system-packages = true
END

debian_image "$1" python3,python3-pip \
    "cp '$WORK/pip.conf' \"\$1/etc/\" && cp -r '$WORK/packages/.' \"\$1/usr/local/lib/python3.13/dist-packages\" &&
     chmod -R a+rX \"\$1/usr/local/lib\" && ln -s /usr/bin/python3 \"\$1/usr/local/bin/python\"" \
    --change 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8'
