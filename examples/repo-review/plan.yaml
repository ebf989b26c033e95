# The graph that the planner derives from the cards, written out.
steps:
  - {id: inventory, agent: inventory}
  - {id: hotspots, agent: hotspots, after: []}
  - {id: lint, agent: lint, after: []}
  - {id: risk, agent: risk, after: [hotspots, lint]}
  - {id: report, agent: report, after: [inventory, hotspots, lint, risk]}
answer: "{{report.output}}"
