"""Reading the ``settings.json`` of earlier releases."""

from typing import Any

SETTINGS_FORMAT = 2


def upgrade_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew one style of livery, one goal and one precision, and did not name them."""
    if stored["format"] > 1 or stored["command"] not in ("generate", "compare"):
        return stored
    option = dict(stored["option"])
    if stored["method"] == "livery":
        option |= {"style": "camo", "fade": 0.0}
    if stored["command"] == "compare" and "livery" in stored["method"]:
        option |= {"livery.style": "camo", "livery.fade": 0.0}
    return stored | {"option": option, "precision": "fp32"}
