# Grid: IRAC's Table 3 with BART-large, for a GPU. The paper specifies no model size or hyperparameters.
#   argalign grid --preset irac-paper --out runs/irac-paper
task: irac
inputs: # downloaded if missing
  - data/irac/ref_irac_cannabis.json
  - data/irac/ref_irac_capital_punishment.json
  - data/irac/ref_irac_compulsory_voting.json
  - data/irac/ref_irac_school_uniform.json
  - data/irac/ref_irac_whaling.json
  - data/irac/ref_irac_zoos.json
out_of_domain:
  references: one
  train: {model: facebook/bart-large, epochs: 5, learning_rate: 3.0e-5, beams: 4}
in_domain:
  paper: # one reasoning for each pair, as the authors' README says
    references: one
    train: {model: facebook/bart-large, epochs: 15, batch_size: 8, learning_rate: 3.0e-5, beams: 4}
  every-reference:
    train: {model: facebook/bart-large, epochs: 5, batch_size: 8, learning_rate: 3.0e-5, beams: 4}
  continued:
    start: out-of-domain
    train: {epochs: 3, batch_size: 8, learning_rate: 3.0e-5, beams: 4}
chat:
  smollm2: {model: HuggingFaceTB/SmolLM2-1.7B-Instruct}
  # hosted: {model: "openai:NAME"} # costs money, and receives the pairs
