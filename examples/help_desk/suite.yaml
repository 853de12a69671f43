# A disliked answer becomes a case: see docs/traffic.md.
name: help-desk
corpus: corpus
cases: cases.jsonl
traffic: traffic.jsonl
target: {type: llamaindex, retriever: bm25, top_k: 2, llm: extractive}
checks: [recall@2, answer_given, abstention]
