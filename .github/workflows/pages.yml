# Publishes results/ as it is committed. Choose "GitHub Actions" as the source under Settings > Pages first.
name: Pages

on:
  push:
    branches: [main]
    paths: [results/**, .github/workflows/pages.yml]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false # a deployment that has begun is left to finish

jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          sparse-checkout: results
      - uses: actions/upload-pages-artifact@v5
        with:
          path: results
      - id: deployment
        uses: actions/deploy-pages@v5
