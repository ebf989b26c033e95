# The description and the skills come from the agent's card.
approval: true
shown: []
a2a:
  url: http://127.0.0.1:9999
