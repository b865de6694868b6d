"""What the drop-ins for qwen_vl_utils and qwen_omni_utils are made of."""
