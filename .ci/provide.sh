# What the tests need from the machine. Each function does nothing if its work is already there.

cache=${PYROOST_CI_CACHE:-/var/cache/pyroost}
mkdir -p "$cache/bin"
export PATH="$PATH:$cache/bin"

provide_debian_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}"
    fi
}

# What an installation was made from. The newest releases are looked up once a day.
edition() {
    echo "$@" "${PYROOST_NEWEST:+$(date -I)}"
}

is_current() {
    [[ -x $cache/bin/$1 && $(cat "$cache/$1.edition" 2>/dev/null) == "$(edition "${@:2}")" ]]
}

# from_conda_forge PACKAGE PROGRAM
from_conda_forge() {
    local prefix=$cache/$1 launcher=$cache/bin/$2 pinned packages
    pinned=$(python3 -c "from tests import pins; print(*pins.from_conda_forge('$1'))")
    read -ra packages <<<"$pinned"
    is_current "$2" "$pinned" && return
    rm -rf "$prefix" "$launcher"
    # With a HOME of its own, so that the prefix is not listed among the user's environments.
    [[ ! -f $HOME/.condarc ]] || ln -sf "$HOME/.condarc" "$cache/.condarc"
    HOME=$cache micromamba create -qy --override-channels -c conda-forge -p "$prefix" "${packages[@]}"
    if [[ $2 == pwsh ]]; then
        # Not a link: its script finds the program from the path that it was called by.
        printf '#!/bin/bash\nexec %q "$@"\n' "$prefix/bin/$2" >"$launcher"
        chmod +x "$launcher"
    else
        ln -s "$prefix/bin/$2" "$launcher"
    fi
    edition "$pinned" >"$cache/$2.edition"
}

provide_powershell() {
    "$cache/bin/pwsh" -Version &>/dev/null || rm -f "$cache/bin/pwsh"
    from_conda_forge powershell pwsh
    "$cache/bin/pwsh" -Version
}

provide_mise() {
    from_conda_forge mise mise
}

provide_neovim_and_pyright() {
    from_conda_forge nvim nvim
    local pyright=pyright@1.1.414 # on Linux it has no dependencies
    [[ -z ${PYROOST_NEWEST:-} ]] || pyright=pyright@latest
    if ! is_current pyright-langserver "$pyright"; then
        npm install --prefix "$cache/pyright" --ignore-scripts --no-audit --no-fund "$pyright"
        ln -sf "$cache/pyright/node_modules/.bin/pyright-langserver" "$cache/bin/"
        edition "$pyright" >"$cache/pyright-langserver.edition"
    fi
}

# Runs the builder tests/NAME/make.py, and sets $built to its folder. The folder is named after
# the builder's source and the pins, so what others made is never reused. A builder makes only
# what is missing, and fails unless its folder ends up complete.
build_in_cache() {
    local name=$1
    shift
    built=$cache/$name-$(edition | cat - "$@" tests/pins/{__init__.py,*.txt,*.toml} | sha256sum | cut -c1-12)
    find "$cache" -maxdepth 1 -name "$name-????????????" ! -path "$built" -exec rm -rf {} +
    # A second try, since a download may fail.
    flock -o "$cache/$name.lock" python3 -m "tests.$name.make" "$built" ||
        flock -o "$cache/$name.lock" python3 -m "tests.$name.make" "$built"
}

provide_zoo() {
    if [[ -z ${PYROOST_ZOO:-} ]]; then
        build_in_cache zoo tests/zoo/*.py
        export PYROOST_ZOO=$built
    elif ! [[ -f $PYROOST_ZOO/truth.json ]]; then
        echo "PYROOST_ZOO names $PYROOST_ZOO, which has no truth.json" >&2
        return 1
    fi
}

provide_windows_python() {
    build_in_cache windows tests/windows/make.py
    export PYROOST_WINDOWS=$built
}
