# The instance that the launcher and every worker share. DAGSTER_HOME names this folder.
# The address starts with postgresql+psycopg2://, since SQLAlchemy's default is another driver.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
telemetry:
  enabled: false
