"""Real servers, stacks of services and scripted peers for tests."""
