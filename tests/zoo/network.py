"""The user's package index and certificate settings, which the zoo's own HOME would hide."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

NETWORK = re.compile(
    r"SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|(HTTPS?|ALL|NO)_PROXY"
    r"|PIP_((EXTRA_)?INDEX_URL|(CLIENT_)?CERT|TRUSTED_HOST|PROXY|(DEFAULT_)?TIMEOUT)"
    r"|UV_(DEFAULT_INDEX|INDEX\w*|EXTRA_INDEX_URL|NATIVE_TLS|SYSTEM_CERTS)"
    r"|(CONDA|MAMBA)_(CHANNEL_ALIAS|SSL_VERIFY)",
    re.IGNORECASE,
)


def network_settings() -> dict[str, str]:
    """Read the user's index and certificate settings, and no other setting."""
    found = {}
    command = [sys.executable, "-m", "pip", "config", "list"]
    pip = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    for key, value in re.findall(r"(?m)^(?:global|install)\.([\w-]+)=(.*)", pip):
        found["PIP_" + key.upper().replace("-", "_")] = ast.literal_eval(value)
    if (condarc := Path.home() / ".condarc").is_file():
        for key, value in re.findall(r"(?m)^(\w+): *(\S+)", condarc.read_text()):
            found["CONDA_" + key.upper()] = value.strip("'\"")
    if (uv_toml := Path.home() / ".config/uv/uv.toml").is_file():
        for index in tomllib.loads(uv_toml.read_text()).get("index", []):
            if index.get("default"):
                found["UV_DEFAULT_INDEX"] = index["url"]
    found = {k: v for k, v in {**found, **os.environ}.items() if NETWORK.fullmatch(k)}
    if "PIP_INDEX_URL" in found and "UV_INDEX_URL" not in found:
        found.setdefault("UV_DEFAULT_INDEX", found["PIP_INDEX_URL"])
    # Otherwise micromamba switches to the CA bundle installed in its root prefix.
    if bundle := found.get("CONDA_SSL_VERIFY") or found.get("SSL_CERT_FILE"):
        found.setdefault("MAMBA_SSL_VERIFY", bundle)
    return found
