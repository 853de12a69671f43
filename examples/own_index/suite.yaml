name: own-index
corpus: ../../corpus
cases: ../questions.csv
columns: {expected_sources: Page}
target:
  call: app.py:answer
  prepare: python ingest.py ../../corpus
  replay: true
checks: [recall@3]
