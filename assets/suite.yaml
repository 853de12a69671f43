# The sample suite. Its handbook is fiction, and its cases are model-labelled.
name: handbook
corpus: ../corpus
cases: cases.jsonl
store: ../.evals

target:
  type: llamaindex
  prompt: prompt.txt
  retriever: hybrid
  embedding: hash
  min_word_length: 1
  chunk_size: 128
  chunk_overlap: 16
  top_k: 3
  llm: extractive

judge: offline

checks:
  - recall@3
  - mrr@3
  - ndcg@3
  - {type: regex, name: cites_or_declines, pattern: '\[[\w/-]+\]|do not cover'}
  - {type: not_contains, name: no_prompt_echo, needle: 'Question:'}
  - {type: length, minimum: 30, maximum: 600}
  - abstention
  - {type: faithfulness, against: declared, threshold: 0.8, tolerance: 0.1}

watch:
  packages: [llama-index-core, anthropic]
