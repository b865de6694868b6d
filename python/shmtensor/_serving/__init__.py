"""What the plug-ins for vLLM, vllm-omni and SGLang have in common. Nothing here imports a server."""
