steps:
  - {id: pack, agent: pack}
  - {id: ship, agent: ship, input: "{{pack.output}}", requires: [carrier], timeout_s: 2}
  - {id: notify, agent: notify, input: {parcel: "{{pack.output}}", tracking: "{{ship.output}}"}}
