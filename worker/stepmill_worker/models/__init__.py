"""Model calls. LiteLLM knows every provider; a thin reader carries the streams of those in OpenAI's format."""
