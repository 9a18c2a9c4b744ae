"""Reading the ``settings.json`` of earlier releases."""

from typing import Any

SETTINGS_FORMAT = 3
_LIVERY_DEFAULTS: dict[int, dict[str, Any]] = {
    1: {"style": "camo", "fade": 0.0},
    2: {"style": "flow"},
}


def upgrade_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Earlier formats left defaults unnamed that have since changed."""
    version, command = stored["format"], stored["command"]
    if version == SETTINGS_FORMAT or command not in ("generate", "compare"):
        return stored
    option, prefix = stored["option"], "livery." if command == "compare" else ""
    if "livery" in (stored["method"] if prefix else [stored["method"]]):
        option = {prefix + k: v for k, v in _LIVERY_DEFAULTS[version].items()} | option
    return {"precision": "fp32"} | stored | {"option": option}
