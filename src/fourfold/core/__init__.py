"""The protocols and registries that checks, tasks and input kinds share."""
