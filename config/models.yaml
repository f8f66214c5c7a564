# Names for --model. Each is a hub repository, or a folder inside this package.

gpt-oss-20b:
  repository: onnxruntime/gpt-oss-20b-onnx

# Named after the 20b export. That this repository exists has not been confirmed.
gpt-oss-120b:
  repository: onnxruntime/gpt-oss-120b-onnx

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
