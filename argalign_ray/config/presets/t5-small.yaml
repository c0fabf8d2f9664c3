# T5-small, for a CPU.
#   argalign train INPUT --preset t5-small --out models/t5-small
model: google-t5/t5-small
prompt: "summarize: {premise}"
epochs: 1
batch_size: 8
learning_rate: 5.0e-4
beams: 1
max_tokens: 128
