about: >
  Every coordinator is killed, and then their successors. Each ring elects another
  within seconds, and reads and writes never wait for that.
peers: 24
duration: 50s
settle: 20s

workload:
  - {keys: 50, rate: 6/s, put: 30%, get: 70%}

faults:
  - {at: 0s, link: {delay: 20ms, jitter: 5ms}}
  - {at: 5s, kill: coordinators}
  - {at: 25s, kill: coordinators}
  - {at: 45s, start: stopped}

expect:
  success: 100%
  lagging: 0
  leaderless: 18s
