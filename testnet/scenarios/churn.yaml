about: >
  A peer dies every 5 seconds and a stranger takes its place, until about half of the
  swarm is new. Repair must carry the early entries along.
peers: 16
duration: 50s

workload:
  - {key: early, keys: 1000, rate: 12/s, put: 100%, until: 5s}
  - {key: busy, keys: 20, rate: 6/s, put: 30%, get: 60%, del: 10%}

faults:
  - at: 0s
    link: {delay: 20ms, jitter: 5ms}
  - at: 8s
    churn: {every: 5s, down: 3s, replace: true, for: 40s}

expect:
  success: 99%
