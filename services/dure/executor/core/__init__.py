"""The pure core: messages in, facts and outgoing messages out. Start at `decide`."""
