name: http-service
cases: ../questions.csv
columns: {expected_sources: Page}
concurrency: 4
target:
  type: http
  url: http://127.0.0.1:8765/ask
  headers: {Authorization: 'Bearer ${HANDBOOK_TOKEN}'}
  body: {q: '{{question}}', limit: 3}
  answer: data.reply
  sources: data.hits[].doc
  texts: data.hits[].text
  version: release
checks: [recall@3, mrr@3, answer_f1, faithfulness]
