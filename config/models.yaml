# Names for --model. Each is a hub repository, or a folder inside this package.
# An `export` is downloaded in the checkpoint's place for its `devices`. The others use it only if it is on disk already.

gpt-oss-20b:
  repository: openai/gpt-oss-20b
  export:
    repository: onnxruntime/gpt-oss-20b-onnx
    devices: [cuda] # Until our conversion has run on a real card.

gpt-oss-120b:
  repository: openai/gpt-oss-120b
  export:
    repository: onnxruntime/gpt-oss-120b-onnx # It does not seem to exist.
    devices: []

small:
  repository: HuggingFaceTB/SmolLM2-135M-Instruct
  convert: int8
  sampling: { temperature: 0.2, topP: 0.9 } # As its model card recommends.

medium:
  repository: HuggingFaceTB/SmolLM2-1.7B-Instruct
  convert: int8
  sampling: { temperature: 0.2, topP: 0.9 } # As its model card recommends.

demo:
  folder: models/demo
