about: >
  Twenty minutes of load and kills. Nothing that was acknowledged is lost, the peers
  that are never killed take no more as time passes, and the disk shrinks after expiry.
peers: 48
duration: 20m
settle: 60s

workload:
  # Keys that are rewritten, read and deleted all the time.
  - {key: busy, keys: 500, rate: 40/s, put: 30%, get: 65%, del: 5%, size: 256B}
  # Keys that are written about once, so that no later write can hide a loss.
  - {key: once, keys: 1000000, rate: 4/s, put: 100%, size: 128B}
  # Entries that expire and are swept away throughout.
  - {key: brief, keys: 2000, rate: 6/s, put: 60%, get: 40%, size: 512B, ttl: 30s}
  # About 40 MiB for each peer, gone again before the second quarter begins.
  - {key: bulk, keys: 1000000, rate: 30/s, put: 100%, size: 64KiB, ttl: 60s, until: 2m}

faults:
  - at: 20s
    churn: {every: 15s, down: 25s, spare: 0-15}

expect:
  success: 99.9%
  lagging: 0
  flat: {memory: 25%, goroutines: 25%, descriptors: 25%}
  disk-shrinks: 50%
