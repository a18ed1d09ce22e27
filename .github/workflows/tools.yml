# Whether pyroost still agrees with the tools: their newest releases, and the oldest it promises.
name: Tools

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tools:
    strategy:
      fail-fast: false
      matrix:
        releases: [newest, oldest]
    runs-on: ubuntu-22.04 # where a user may still make a namespace without a network
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.pyenv
          key: pyenv-${{ hashFiles('.github/workflows/tools.yml') }}
      - name: pyenv, and the Pythons of the zoo
        run: |
          if [ ! -d ~/.pyenv ]; then
            sudo apt-get update -qq
            sudo apt-get install -qqy libbz2-dev libffi-dev liblzma-dev libreadline-dev libsqlite3-dev libssl-dev zlib1g-dev
            git clone --depth 1 https://github.com/pyenv/pyenv ~/.pyenv
            git clone --depth 1 https://github.com/pyenv/pyenv-virtualenv ~/.pyenv/plugins/pyenv-virtualenv
            ~/.pyenv/bin/pyenv install 2.7.18 3.6.15 3.8.18 3.11.7 3.12.1 3.13.0
          fi
      - name: The zoo and the agreement
        env:
          PYROOST_CI_CACHE: ${{ runner.temp }}/cache
        run: |
          source .ci/provide.sh
          PYROOST_NEWEST=1 provide_mise
          python dev.py tools ${{ matrix.releases }} 0-59
