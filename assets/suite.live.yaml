# The sample suite, answered and judged by Claude. It needs ANTHROPIC_API_KEY, and costs money:
#   eval-pipeline run --suite assets/suite.live.yaml --dry-run
# Its baseline is baselines/handbook-live.jsonl, which your first `promote` writes.
extends: suite.yaml
name: handbook-live

target:
  llm: anthropic:claude-haiku-4-5

judge: anthropic:claude-haiku-4-5
samples: 3 # A model answers differently each time.
budget_usd: 3.00

checks:
  - correctness
  - {type: cost_budget, max_usd: 0.005}
  - {type: latency_budget, max_ms: 15000}
