name: llamaindex-app
corpus: ../../corpus
cases: ../questions.csv
columns: {expected_sources: Page}
target: {type: python, call: 'app.py:engine'}
checks: [recall@3, mrr@3, answer_f1, faithfulness]
watch: {packages: [llama-index-core]}
