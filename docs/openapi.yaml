openapi: 3.0.3
info:
  title: ringkad peer
  version: "1"
  description: >-
    The API of a running peer. The files `api` and `token` in its data folder have the
    URL and the token. http.md explains streams and failures.
servers:
  - url: http://127.0.0.1:{port}
    variables: {port: {default: "0", description: As in the file `api`.}}
security: [{token: []}]
paths:
  /v1/status:
    get:
      operationId: status
      summary: The peer's id, addresses and state, at once
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/ready:
    get:
      operationId: ready
      summary: The status, once the peer has joined and caught up
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/ring:
    get:
      operationId: ring
      summary: The peer's ring
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Ring"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/election:
    get:
      operationId: election
      summary: The tokens that the peer sent in its last election
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Election"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/table:
    get:
      operationId: table
      summary: The members of the routing table, nearest first
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Table"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/health:
    get:
      operationId: health
      summary: Call the bootstrap peers and make a lookup
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/value:
    put:
      operationId: put
      summary: Store a value
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/index"
        - $ref: "#/components/parameters/ttl"
        - $ref: "#/components/parameters/signer"
      requestBody: {content: {application/octet-stream: {schema: {type: string, format: binary, maxLength: 65536}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/failure"}
    get:
      operationId: getBytes
      summary: A value's bytes, with the headers Ringkad-Publisher and Ringkad-Stale
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/index"
      responses:
        "200": {description: Done, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failure"}
    delete:
      operationId: del
      summary: Delete the publisher's entry
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/index"
        - $ref: "#/components/parameters/signer"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/entry:
    get:
      operationId: get
      summary: The entry on which all publishers agree
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/index"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/entries:
    get:
      operationId: getAll
      summary: Every publisher's entry
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/index"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Entries"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/add:
    post:
      operationId: add
      summary: Add to a counter
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/n-required"
        - $ref: "#/components/parameters/ttl"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/signer"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/range:
    get:
      operationId: range
      summary: The entries under a key, or the items of an index
      parameters:
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/index"
        - $ref: "#/components/parameters/reverse"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: A line for each, content: {application/jsonl: {schema: {$ref: "#/components/schemas/Item"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/watch:
    get:
      operationId: watch
      summary: The changes under a key
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
      responses:
        "200": {description: A line for each, content: {application/jsonl: {schema: {$ref: "#/components/schemas/Event"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/batch:
    post:
      operationId: batch
      summary: Many operations, answered while they are sent
      parameters:
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/index"
        - $ref: "#/components/parameters/signer"
      requestBody: {content: {application/jsonl: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: A line for each, content: {application/jsonl: {schema: {$ref: "#/components/schemas/Outcome"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/trace:
    get:
      operationId: trace
      summary: A lookup, hop by hop
      parameters:
        - $ref: "#/components/parameters/key-required"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/providers:
    put:
      operationId: provide
      summary: Announce this peer as a provider
      parameters:
        - $ref: "#/components/parameters/cid-required"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Announcement"}}}}
        default: {$ref: "#/components/responses/failure"}
    get:
      operationId: providers
      summary: Find providers
      parameters:
        - $ref: "#/components/parameters/cid-required"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Peers"}}}}
        default: {$ref: "#/components/responses/failure"}
    delete:
      operationId: unprovide
      summary: Stop announcing
      parameters:
        - $ref: "#/components/parameters/cid-required"
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/peer:
    get:
      operationId: findPeer
      summary: Find a peer's addresses
      parameters:
        - $ref: "#/components/parameters/id-required"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Peer"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/closest:
    get:
      operationId: closest
      summary: The 20 other peers closest to a key
      parameters:
        - $ref: "#/components/parameters/key-required"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Peers"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/name:
    put:
      operationId: publishName
      summary: Point an IPNS name at a path; ttl is how long readers may cache it
      parameters:
        - $ref: "#/components/parameters/value-required"
        - $ref: "#/components/parameters/lifetime"
        - $ref: "#/components/parameters/ttl"
        - $ref: "#/components/parameters/signer"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/NameRecord"}}}}
        default: {$ref: "#/components/responses/failure"}
    get:
      operationId: resolveName
      summary: Resolve an IPNS name
      parameters:
        - $ref: "#/components/parameters/name-required"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/NameRecord"}}}}
        default: {$ref: "#/components/responses/failure"}
    delete:
      operationId: stopName
      summary: Stop republishing an IPNS name
      parameters:
        - $ref: "#/components/parameters/signer"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/NameRecord"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/broadcast:
    post:
      operationId: broadcast
      summary: Send a message to every server
      parameters:
        - $ref: "#/components/parameters/topic-required"
        - $ref: "#/components/parameters/prefix"
      requestBody: {content: {application/octet-stream: {schema: {type: string, format: binary, maxLength: 65536}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Reach"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/listen:
    get:
      operationId: listen
      summary: The messages on a topic
      parameters:
        - $ref: "#/components/parameters/topic-required"
      responses:
        "200": {description: A line for each, content: {application/jsonl: {schema: {$ref: "#/components/schemas/Message"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/stats:
    get:
      operationId: stats
      summary: Count the swarm
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/query:
    get:
      operationId: query
      summary: Search the swarm's searchable names
      parameters:
        - $ref: "#/components/parameters/text-required"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/walk"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/searchable:
    get:
      operationId: listSearchable
      summary: This peer's searchable names
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
        default: {$ref: "#/components/responses/failure"}
    put:
      operationId: addSearchable
      summary: Make a name searchable
      parameters:
        - $ref: "#/components/parameters/name-required"
        - $ref: "#/components/parameters/detail"
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/failure"}
    delete:
      operationId: removeSearchable
      summary: Make it no longer so
      parameters:
        - $ref: "#/components/parameters/name-required"
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/shares:
    put:
      operationId: share
      summary: Share a path, and point the entry under key at it
      parameters:
        - $ref: "#/components/parameters/path-required"
        - $ref: "#/components/parameters/hidden"
        - $ref: "#/components/parameters/searchable"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/ttl"
        - $ref: "#/components/parameters/progress"
        - $ref: "#/components/parameters/signer"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Share"}}}}
        default: {$ref: "#/components/responses/failure"}
    get:
      operationId: shares
      summary: List the shares
      parameters:
        - $ref: "#/components/parameters/progress"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Shares"}}}}
        default: {$ref: "#/components/responses/failure"}
    delete:
      operationId: unshare
      summary: Stop sharing
      parameters:
        - $ref: "#/components/parameters/cid-required"
        - $ref: "#/components/parameters/progress"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Shares"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/fetch:
    post:
      operationId: fetch
      summary: Put the content that cid or key names at a path
      parameters:
        - $ref: "#/components/parameters/cid"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/within"
        - $ref: "#/components/parameters/rate"
        - $ref: "#/components/parameters/max_bytes"
        - $ref: "#/components/parameters/max_files"
        - $ref: "#/components/parameters/path-required"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/seed"
        - $ref: "#/components/parameters/progress"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Fetched"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/listing:
    get:
      operationId: listing
      summary: List the folder that cid or key names
      parameters:
        - $ref: "#/components/parameters/cid"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/within"
        - $ref: "#/components/parameters/rate"
        - $ref: "#/components/parameters/max_bytes"
        - $ref: "#/components/parameters/max_files"
        - $ref: "#/components/parameters/progress"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Listing"}}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/content:
    get:
      operationId: content
      summary: The bytes of the file that cid or key names
      parameters:
        - $ref: "#/components/parameters/cid"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/subkey"
        - $ref: "#/components/parameters/by"
        - $ref: "#/components/parameters/within"
        - $ref: "#/components/parameters/rate"
        - $ref: "#/components/parameters/max_bytes"
        - $ref: "#/components/parameters/max_files"
      responses:
        "200": {description: Done, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failure"}
  /v1/backup:
    get:
      operationId: backup
      summary: A backup, which holds private keys
      responses:
        "200": {description: Done, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failure"}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      responses:
        "200": {description: Done, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/failure"}
  /debug/pprof/{profile}:
    get:
      operationId: profile
      summary: A profile for go tool pprof
      parameters:
        - {name: profile, in: path, required: true, schema: {type: string, example: heap}}
        - $ref: "#/components/parameters/seconds"
        - $ref: "#/components/parameters/debug"
        - $ref: "#/components/parameters/gc"
      responses:
        "200": {description: Done, content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/failure"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    failure:
      description: >-
        400 or 413, wrong input; 401, no valid token; 403, a request from a web page;
        404, there is none; 409, publishers disagree; 503, failed or could not find out.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  parameters:
    signer: {name: Ringkad-Key, in: header, schema: {type: string, format: byte}, description: "A key file, under which to write."}
    by: {name: by, in: query, schema: {type: string}, description: "A publisher's id."}
    cid: {name: cid, in: query, schema: {type: string}, description: "A CID."}
    cid-required: {name: cid, in: query, required: true, schema: {type: string}, description: "A CID."}
    debug: {name: debug, in: query, schema: {type: integer}, description: "1 or 2 for text."}
    detail: {name: detail, in: query, schema: {type: string}, description: "What a hit shows beside the name."}
    force: {name: force, in: query, schema: {type: boolean}, description: "Replace what is at the path."}
    from: {name: from, in: query, schema: {type: string}, description: "The lowest subkey to include."}
    gc: {name: gc, in: query, schema: {type: integer}, description: "1 to collect before a heap profile."}
    hidden: {name: hidden, in: query, schema: {type: boolean}, description: "Take in the names that start with a dot."}
    id: {name: id, in: query, schema: {type: string}, description: "The token under which an add counts once, or the id of the peer to find."}
    id-required: {name: id, in: query, required: true, schema: {type: string}, description: "The token under which an add counts once, or the id of the peer to find."}
    index: {name: index, in: query, schema: {type: string}, description: "The name of an ordered index; `key` is then that of an item in it."}
    key: {name: key, in: query, schema: {type: string}, description: "Any bytes, up to 1 KiB."}
    key-required: {name: key, in: query, required: true, schema: {type: string}, description: "Any bytes, up to 1 KiB."}
    lifetime: {name: lifetime, in: query, schema: {type: string}, description: "How long each signature holds; 48h by default."}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 0}, description: "The most results."}
    max_bytes: {name: max_bytes, in: query, schema: {type: integer, minimum: 1}, description: "Refuse larger content."}
    max_files: {name: max_files, in: query, schema: {type: integer, minimum: 1}, description: "Refuse content of more files and folders."}
    n-required: {name: "n", in: query, required: true, schema: {type: integer, format: int64}, description: "What to add."}
    name-required: {name: name, in: query, required: true, schema: {type: string}, description: "An IPNS name, or a searchable one."}
    path-required: {name: path, in: query, required: true, schema: {type: string}, description: "An absolute path on the peer's disk."}
    prefix: {name: prefix, in: query, schema: {type: string}, description: "The start of the subkeys, or for a broadcast the leading bits of the servers' positions."}
    progress: {name: progress, in: query, schema: {type: boolean}, description: "Answer with a line of JSON for each event, of which the last has `result` or `failure`."}
    rate: {name: rate, in: query, schema: {type: integer, minimum: 32768}, description: "The most bytes a second."}
    reverse: {name: reverse, in: query, schema: {type: boolean}, description: "Go from the highest to the lowest."}
    searchable: {name: searchable, in: query, schema: {type: boolean}, description: "Let queries find the last part of the path."}
    seconds: {name: seconds, in: query, schema: {type: integer, minimum: 1}, description: "How long to sample."}
    seed: {name: seed, in: query, schema: {type: boolean}, description: "Share it from its new place."}
    subkey: {name: subkey, in: query, schema: {type: string}, description: "One of many entries under the key."}
    text-required: {name: text, in: query, required: true, schema: {type: string}, description: "What a name must hold."}
    to: {name: to, in: query, schema: {type: string}, description: "The lowest subkey to leave out."}
    topic-required: {name: topic, in: query, required: true, schema: {type: string}, description: "The topic of the messages."}
    ttl: {name: ttl, in: query, schema: {type: string}, description: "A time such as 90s or 7d."}
    value-required: {name: value, in: query, required: true, schema: {type: string}, description: "A CID, or an IPFS path."}
    walk: {name: walk, in: query, schema: {type: boolean}, description: "Search by random walks."}
    within: {name: within, in: query, schema: {type: string}, description: "A path inside the content."}
  schemas:
    Error:
      type: object
      properties:
        error: {type: string}
        cut_off: {type: boolean}
        exists: {type: boolean}
        id: {type: string}
        entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
    Status:
      type: object
      properties:
        id: {type: string}
        addrs: {type: array, items: {type: string}}
        swarm: {type: string}
        state: {type: string, enum: [joining, ready, alone, cut off]}
        serving: {type: boolean}
        reachability: {type: string, enum: [unknown, public, private]}
        peers: {type: integer, format: int64}
        servers: {type: integer, format: int64}
        known: {type: integer, format: int64}
        stored_bytes: {type: integer, format: int64}
        api: {type: string}
        pid: {type: integer, format: int64}
        delegated_routing: {type: string}
    Ring:
      type: object
      properties:
        prefix: {type: string}
        members: {type: array, items: {type: string}}
        coordinator: {type: string}
        term: {type: integer, format: int64}
        phases: {type: integer, format: int64}
        messages: {type: integer, format: int64}
        repair: {type: object}
    Election:
      type: object
      properties:
        tokens: {type: array, items: {type: object}}
    Table:
      type: object
      properties:
        members: {type: array, items: {type: string}}
    Health:
      type: object
      properties:
        bootstrap: {type: array, items: {type: object}}
        answered: {type: integer, format: int64}
        lookup_error: {type: string}
        clock: {type: object}
        status: {$ref: "#/components/schemas/Status"}
        ring: {$ref: "#/components/schemas/Ring"}
        usage: {type: object}
    Receipt:
      type: object
      properties:
        copies: {type: integer, format: int64}
        holders: {type: integer, format: int64}
        publisher: {type: string}
        sequence: {type: integer, format: int64}
        expires: {type: string, format: date-time}
        count: {type: integer, format: int64}
    Entry:
      type: object
      properties:
        publisher: {type: string}
        value: {type: string}
        value_base64: {type: string, format: byte}
        count: {type: integer, format: int64}
        sequence: {type: integer, format: int64}
        expires: {type: string, format: date-time}
        reference: {type: boolean}
        stale: {type: boolean}
    Entries:
      type: object
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
    Item:
      type: object
      allOf: [{$ref: "#/components/schemas/Entry"}]
      properties:
        key: {type: string}
        key_base64: {type: string, format: byte}
        subkey: {type: string}
        subkey_base64: {type: string, format: byte}
    Event:
      type: object
      allOf: [{$ref: "#/components/schemas/Item"}]
      properties:
        event: {type: string, enum: [put, delete, expire, synced, interrupted]}
    Outcome:
      type: object
      allOf: [{$ref: "#/components/schemas/Item"}]
      properties:
        line: {type: integer, format: int64}
        op: {type: string}
        copies: {type: integer, format: int64}
        status: {type: integer, format: int64}
        error: {type: string}
        cut_off: {type: boolean}
        exists: {type: boolean}
        id: {type: string}
        entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
    Trace:
      type: object
      properties:
        position: {type: string}
        visits: {type: array, items: {type: object}}
        holders: {type: array, items: {type: string}}
    Announcement:
      type: object
      properties:
        copies: {type: integer, format: int64}
    Peer:
      type: object
      properties:
        id: {type: string}
        addrs: {type: array, items: {type: string}}
    Peers:
      type: object
      properties:
        peers: {type: array, items: {$ref: "#/components/schemas/Peer"}}
    NameRecord:
      type: object
      properties:
        name: {type: string}
        value: {type: string}
        sequence: {type: integer, format: int64}
        expires: {type: string, format: date-time}
        ttl_seconds: {type: number}
    Reach:
      type: object
      properties:
        servers: {type: integer, format: int64}
        coverage: {type: number}
        messages: {type: integer, format: int64}
    Message:
      type: object
      properties:
        listening: {type: boolean}
        topic: {type: string}
        message: {type: string}
        message_base64: {type: string, format: byte}
        origin: {type: string}
        prefix: {type: string}
        sent: {type: string, format: date-time}
        missed: {type: integer, format: int64}
    Stats:
      type: object
      allOf: [{$ref: "#/components/schemas/Reach"}]
      properties:
        estimate: {type: integer, format: int64}
        entries: {type: integer, format: int64}
        bytes: {$ref: "#/components/schemas/Load"}
        requests_per_second: {$ref: "#/components/schemas/Load"}
    Load:
      type: object
      properties:
        total: {type: number}
        most: {type: number}
        peer: {type: string}
    Name:
      type: object
      properties:
        peer: {type: string}
        name: {type: string}
        detail: {type: string}
    Names:
      type: object
      properties:
        names: {type: array, items: {$ref: "#/components/schemas/Name"}}
    Found:
      type: object
      allOf: [{$ref: "#/components/schemas/Reach"}]
      properties:
        hits: {type: array, items: {$ref: "#/components/schemas/Name"}}
    Share:
      type: object
      properties:
        cid: {type: string}
        path: {type: string}
        files: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        hidden: {type: integer, format: int64}
        since: {type: string, format: date-time}
        announced: {type: boolean}
        problem: {type: string}
        earlier: {type: array, items: {type: string}}
        publisher: {type: string}
    Shares:
      type: object
      properties:
        shares: {type: array, items: {$ref: "#/components/schemas/Share"}}
    Fetched:
      type: object
      properties:
        cid: {type: string}
        path: {type: string}
        bytes: {type: integer, format: int64}
        total: {type: integer, format: int64}
        files: {type: integer, format: int64}
        received: {type: integer, format: int64}
        providers: {type: integer, format: int64}
    Listing:
      type: object
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/ListEntry"}}
    ListEntry:
      type: object
      properties:
        name: {type: string}
        cid: {type: string}
        kind: {type: string, enum: [file, folder, symlink]}
        size: {type: integer, format: int64}
        target: {type: string}
