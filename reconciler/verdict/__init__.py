"""The rules of docs/verdicts.md. No I/O and no clock."""
