"""Names of columns and units, as people read them."""

import unicodedata


def visible(text: str) -> str:
    """Without the characters that do not show, and with one plain space for every gap."""
    if not text.isprintable():
        shown = (c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
        text = "".join(shown)
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(name: str) -> str:
    """Without regard to letter case, spacing or how its letters are encoded."""
    return visible(unicodedata.normalize("NFKC", name)).casefold()
