about: >
  Liars with ground ids surround a key. They confirm every write, keep nothing, offer
  forgeries and name only each other. Readers must still find the newest value.
peers: 32
duration: 30s
settle: 5s

workload:
  - {key: target, keys: 1, rate: 0.5/s, put: 100%}
  - {key: target, keys: 1, rate: 3/s, get: 100%, from: 1s}

faults:
  - at: 5s
    sybil: {key: target, liars: 20}

expect:
  success: 99%
  lagging: 0
  # The liars sit in a ring, and in the places of the key's honest holders.
  rings: false
  diverged: any
