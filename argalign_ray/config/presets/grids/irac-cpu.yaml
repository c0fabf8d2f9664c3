# Grid: IRAC's Table 3 with BART-base, for a CPU.
#   argalign grid --preset irac-cpu --out runs/irac-cpu
task: irac
inputs: # downloaded if missing
  - data/irac/ref_irac_cannabis.json
  - data/irac/ref_irac_capital_punishment.json
  - data/irac/ref_irac_compulsory_voting.json
  - data/irac/ref_irac_school_uniform.json
  - data/irac/ref_irac_whaling.json
  - data/irac/ref_irac_zoos.json
out_of_domain: {references: one, train: {epochs: 1}}
in_domain:
  continued: {start: out-of-domain, train: {epochs: 2}}
chat:
  smollm2: {model: HuggingFaceTB/SmolLM2-360M-Instruct}
