load_from:
  - python_file:
      relative_path: assets/definitions.py
      location_name: evals
