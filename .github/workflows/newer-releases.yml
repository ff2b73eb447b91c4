# Measures the releases that came after each case's range, and fails when a leak has come back.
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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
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
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: newer-${{ matrix.shard }}
          path: newer
          if-no-files-found: ignore
