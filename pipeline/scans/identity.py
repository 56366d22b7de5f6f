"""Who a DICOM file says the patient is, known only so that it can be kept out of names and messages."""

import re
from dataclasses import dataclass, field
from typing import Any

_PLACEHOLDERS = {"anon", "anonymous", "anonymized", "anonymised", "none", "patient", "phantom", "test", "unknown"}
REDACTED = "[patient]"


@dataclass(frozen=True)
class Identity:
    words: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, dataset: Any) -> "Identity":
        family, *others = re.split(r"[\^=,\s]+", str(dataset.get("PatientName") or ""))
        given = (name for name in others if not any(map(str.isdigit, name)))  # with digits it is a code, not a name
        words = {family, *given, str(dataset.get("PatientID") or ""), str(dataset.get("PatientBirthDate") or "")}
        telling = (word for word in words if len(word) >= (3 if word.isascii() else 2))
        return cls(tuple(sorted(word for word in telling if word.lower() not in _PLACEHOLDERS)))

    def redact(self, text: str) -> str:
        """Exports often name their folders and files after the patient."""
        for word in sorted(self.words, key=len, reverse=True):
            pattern = r"[\W_]?".join(map(re.escape, re.findall(r"[^\W\d_]+|\d\d?", word))) or re.escape(word)
            if len(word) < 6 and word.isascii():  # a short word counts only where it stands alone
                edge = r"[\d.]" if word.isdigit() else "[a-z]"
                pattern = f"(?<!{edge}){pattern}(?!{edge})"
            text = re.sub(pattern, REDACTED, text, flags=re.IGNORECASE)
        return text
