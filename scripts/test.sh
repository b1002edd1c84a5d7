#!/usr/bin/env bash
# Runs every test. Most broker tests leave a core idle, so those go in lanes, each with its own clusters.
set -uo pipefail
cd "$(dirname "$0")/.."
failed=0

pytest -n 2 tests --ignore-glob='*/real' || failed=1

pytest --durations=20 tests/*/real -m second_lane >.cache/second-lane.log 2>&1 &
pytest --durations=20 tests/*/real -m first_lane || failed=1
wait $! || failed=1
cat .cache/second-lane.log

flock --close .cache/light-lane.log timeout 1200 pytest --durations=20 tests/*/real -m light_lane >.cache/light-lane.log 2>&1 &
pytest --durations=20 tests/*/real examples -m "not first_lane and not second_lane and not light_lane" || failed=1
wait $! || failed=1
cat .cache/light-lane.log
exit $failed
