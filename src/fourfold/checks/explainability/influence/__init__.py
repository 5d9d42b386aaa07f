"""Global feature influence, both direct and through proxies."""
