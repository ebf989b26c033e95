steps:
  - {id: draft, title: Draft the notes, agent: bullets, input: "{{request}}"}
  - {id: tidy, title: Sort them, agent: tidy, input: "{{draft.output}}"}
  - {id: publish, title: Publish them, agent: publisher, input: "{{tidy.output}}", on_failure: abort}
answer: "{{publish.output}}"
