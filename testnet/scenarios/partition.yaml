about: >
  Three peers are cut off, and must refuse to write. Then the swarm splits in halves
  that both go on, and that must merge when they meet.
peers: 16
duration: 80s
settle: 60s

workload:
  - {keys: 30, rate: 6/s, put: 40%, get: 50%, del: 10%}

faults:
  - {at: 10s, partition: 0-2}
  - {at: 30s, heal: true}
  - {at: 50s, partition: 0-7}
  - {at: 70s, heal: true}

expect:
  success: 90%
