telemetry:
  enabled: false
nux: # the sign-up dialog
  enabled: false
