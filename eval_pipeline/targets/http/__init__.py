"""`type: http`: a service that answers over HTTP."""
