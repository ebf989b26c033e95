description: Sorts lines and drops repeats.
repeatable: true
command:
  run: [sort, -u]
