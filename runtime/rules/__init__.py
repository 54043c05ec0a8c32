"""Hand-written rules: functions of metas and attributes, with no data."""

PURE = True  # results depend on the arguments alone, so calls may be replayed
