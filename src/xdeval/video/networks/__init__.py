"""The feature networks, for inference only. Each is built from its public state_dict."""
