"""The tests that the agent can see."""
