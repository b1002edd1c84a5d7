#!/usr/bin/env bash
# Runs every test. Most broker tests leave a core idle, so those go in lanes, each with its own clusters.
set -uo pipefail
cd "$(dirname "$0")/.."
failed=0

pytest -n 2 tests --ignore-glob='*/real' || failed=1

# Runs the tests of two marker expressions side by side.
lanes() {
    timeout 1200 pytest --durations=20 tests/*/real examples -m "$2" >.cache/other-lane.log 2>&1 &
    pytest --durations=20 tests/*/real examples -m "$1" || failed=1
    wait $! || failed=1
    cat .cache/other-lane.log
}

lanes first_lane second_lane
lanes "not first_lane and not second_lane and not light_lane" light_lane
exit $failed
