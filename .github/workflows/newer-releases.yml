# Measures the releases that came after each case's range, and fails when a leak has come back.
# Then screens this week's releases of the same packages with their own tests, for leaks that nobody knows of.
name: Newer releases

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    env:
      LEAKBISECT_CACHE_LIMIT: 8GiB # a runner's disk is small
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Allow user namespaces, and install what the cases need
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update && sudo apt-get install -y xvfb libgl1 libgl1-mesa-dri libglu1-mesa
          pip install .
      - name: Measure
        run: |
          status=0
          leakbisect corpus --newer --shard ${{ matrix.shard }}/8 --results newer || status=$?
          if [ "$status" = 125 ]; then
            echo "::warning::Some cases could not be judged on newer releases. The log's last table names them."
          else
            exit "$status"
          fi
      - name: Screen
        if: ${{ !cancelled() }}
        run: |
          mkdir -p newer-screened
          since=$(date -u -d '8 days ago' +%F)
          leakbisect list --json | jq -r '[.cases[].package | select(. and . != "python")] | unique[]' |
            awk 'NR % 8 == ${{ matrix.shard }} - 1' | while read -r package; do
            # An alarm needs a person to read it, and the largest suites take longer than a runner has.
            status=0
            timeout 20m leakbisect screen "$package" --since "$since" --results "newer-screened/$package" \
              > "newer-screened/$package.txt" < /dev/null || status=$?
            case $status in
              0) ;;
              1) echo "::warning::The newest $package leaks in its own tests. The artifact has the reports." ;;
              *) echo "::notice::$package was not screened to the end (status $status)." ;;
            esac
          done
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: newer-${{ matrix.shard }}
          path: newer*
          if-no-files-found: ignore
