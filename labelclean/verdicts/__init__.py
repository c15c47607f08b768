"""From features and predictions to calibrated verdicts: functions of arrays alone."""
