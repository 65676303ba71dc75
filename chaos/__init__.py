"""The fault suite: real servers and swarms, random faults, and a ledger that is kept outside Redis."""
