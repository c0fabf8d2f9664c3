# Grid: the paper's Tables 2, 3 and 5, for 24 GB GPUs.
#   argalign grid --preset paper --out runs/paper
inputs: # downloaded if missing
  - data/arg-align/PMCOA-Feb23-2022-test-mask-npmi.jsonl
  - data/arg-align/PMCOA-Feb23-2022-dev-mask.jsonl
  - data/arg-align/PMCOA-Feb23-2022-train-mask.jsonl
aligners: [npmi, nppl, csim, overlap, rand, first, full]
generators:
  t5-large: {preset: t5-large, without: [full]} # whole abstracts exceed its 512 tokens
  bart-large: {preset: bart-large}
  llama-7b: {preset: llama-7b}
  galactica: {preset: galactica-6.7b}
  copy: {model: copy}
  # The paper's other two rows use GPT-3.5, which OpenAI has retired. A current hosted model costs
  # money and receives the abstracts, so it is opt-in:
  # hosted: {model: "openai:NAME", generate: {temperature: null, max_tokens: 4096}}
oracle: {generators: [t5-large, bart-large]}
