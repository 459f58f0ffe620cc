"""Best-arm identification, as ask/tell state machines that never sample data themselves."""
