# A worker's model list: STEPMILL_MODEL_LIST=examples/models.yaml stepmill worker
model_list:
  - model_name: quick
    litellm_params:
      model: openai/gpt-4o-mini
  - model_name: house
    litellm_params:
      model: hosted_vllm/Qwen/Qwen3-32B
      api_base: os.environ/HOUSE_URL
      api_key: os.environ/HOUSE_KEY
    model_info:
      input_cost_per_token: 0.0000002
      output_cost_per_token: 0.0000006
      supports_response_schema: true
      native: true
