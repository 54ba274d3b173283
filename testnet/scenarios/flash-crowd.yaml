about: >
  The swarm doubles at once, and everybody asks for one key while it is being rewritten.
peers: 12
duration: 20s
settle: 20s

workload:
  - {key: news, keys: 1, rate: 1/s, put: 100%, size: 2KiB}
  - {key: news, keys: 1, rate: 200/s, get: 100%, from: 6s, until: 12s}
  - {key: other, keys: 30, rate: 5/s, put: 50%, get: 50%}

faults:
  - {at: 0s, link: {delay: 20ms, jitter: 5ms}}
  - {at: 5s, add: 12}

expect:
  success: 100%
  lagging: 0
  get-p99: 1s
