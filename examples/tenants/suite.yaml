name: tenants
corpus: corpus
cases: cases.jsonl
target:
  call: app.py:answer
  prepare: python ingest.py
  replay: true
checks:
  - recall@2
  - answer_given
  - {type: forbidden_sources, name: acme_sees_no_other, tags: [acme], sources: [borealis/*]}
  - forbidden_sources
