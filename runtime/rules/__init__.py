"""Hand-written rules: functions of metas and attributes, with no data."""
