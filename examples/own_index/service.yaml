name: own-service
corpus: ../../corpus
cases: ../questions.csv
columns: {expected_sources: Page}
target:
  url: http://127.0.0.1:{{port}}/ask?q={{question}}
  answer: answer
  sources: retrieved[].id
  texts: retrieved[].text
  prepare: python ingest.py ../../corpus
  start: python server.py {{port}}
  ready: /health
  replay: true
checks: [recall@3]
