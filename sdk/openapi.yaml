openapi: 3.1.0
info:
  title: dsec API
  version: '1'
  description: The node's routes are served over HTTP/1.1 on the Unix socket
    $DSEC_HOME/node-HOSTNAME.sock, which only its owner can open, and with the token at the address
    of `dsec node serve --listen`. A gateway serves them too, and those tagged gateway.
    Those tagged trainer are served by `dsec run --listen` instead.
    In a request, a key that is absent or null takes its default, and an unknown
    key is refused. Clients should ignore unknown keys in replies.
    A body has at most 96 MiB, or 16 MiB from a trainer.
    File paths are relative to the sandbox's working directory.
    POST /run_code has another project's format, which docs/run-code.md describes.
servers:
  - {url: 'http://dsec', description: The host name is ignored.}
security: [{}, {Token: []}]
tags:
  - {name: gateway, description: A cluster; see docs/cluster.md.}
  - {name: trainer, description: A job whose agent is external; see docs/trainer.md.}
paths:
  /v1/node:
    get:
      operationId: node
      summary: Describe the node, or a gateway's nodes as one
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/NodeInfo'}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: stopNode
      summary: Stop all sandboxes, and then the node
      description: A gateway refuses it with 400.
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/ping:
    get:
      operationId: ping
      summary: Check that the node answers
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {const: pong}
        default: {$ref: '#/components/responses/Failure'}
  /v1/health:
    get:
      operationId: health
      summary: Check that the server is in service
      description: A node that is draining answers 503. A gateway answers 200 even with no nodes.
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Health'}
        default: {$ref: '#/components/responses/Failure'}
  /metrics:
    get:
      operationId: metrics
      summary: Get figures in Prometheus's text format
      responses:
        '200':
          description: Done.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: '#/components/responses/Failure'}
  /v1/find:
    post:
      operationId: find
      summary: List the sandboxes that have some labels
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/FindRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/call:
    post:
      operationId: call
      summary: Run one command in a sandbox of its own, with files in and out
      description: The sandbox is gone when the answer comes. A call that failed before its command
        may be tried again with the same operation id.
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/FirstTry'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CallRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CallResult'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/release:
    post:
      operationId: release
      summary: Delete the layers that only this holder kept
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ReleaseRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/trim:
    post:
      operationId: trim
      summary: Remove the node's unpacked copies of layers that the store no longer has
      description: Idle FnCall pools and the booted machines that are not in use go too. A gateway
        asks every node.
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes:
    post:
      operationId: create
      summary: Start a sandbox
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/FirstTry'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CreateRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxInfo'}
        default: {$ref: '#/components/responses/Failure'}
    get:
      operationId: list
      summary: List sandboxes, oldest first
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: info
      summary: Describe a sandbox
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxInfo'}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: stop
      summary: Stop a sandbox; succeeds if it is already gone
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/renew:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: renew
      summary: Restart the idle timeout, without waking the sandbox
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/exec:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: exec
      summary: Run a command to its end
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Command'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ExecResult'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/start:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: start
      summary: Start a command in the background
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/StartRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Started'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/receive:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: receive
      summary: Read a started command's output
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ReceiveRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Received'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/send:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: send
      summary: Send input, a signal or a window size to a started command
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SendRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/processes:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: running
      summary: Name the living processes, idle shells aside
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ProcessList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/put:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: put
      summary: Write a file, folder or link
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PutRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/get:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: get
      summary: Read a piece of a file
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/GetRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FilePiece'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/stat:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: stat
      summary: Describe a path, without following a link
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/StatRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileInfo'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/list:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: listFiles
      summary: List a folder, or describe one path, with owners and times
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ListFilesRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/move:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: move
      summary: Rename a file or a folder
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/MoveRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/remove:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: remove
      summary: Remove a file, or a folder with its content
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RemoveRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/watch:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: watch
      summary: Start to collect the changes in a folder
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/WatchRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/WatchStarted'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/watch-events:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: watchEvents
      summary: Take a watcher's events or stop it, without waking the sandbox
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/WatchEventsRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FileEventList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/commands:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: commands
      summary: List the commands that were started with a reader
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/StartedCommandList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/lifetime:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    put:
      operationId: setLifetime
      summary: Set the sandbox's lifetime, which starts now
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Lifetime'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxInfo'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/port-token:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: portToken
      summary: Get the token that opens the sandbox's ports
      description: A request of any method for /v1/sandboxes/{id}/ports/{port}/PATH, with this
        token in the header Dsec-Port-Token, is passed to that port of the sandbox as a request
        for /PATH. It may be a WebSocket. It needs no API token, and the API token does not open
        a port.
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/PortToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/tunnel:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: tunnel
      summary: Open a TCP connection to a port of the sandbox
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TunnelRequest'}
      responses:
        '101':
          description: The HTTP connection now carries the bytes of the TCP connection.
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/pause:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: pause
      summary: Freeze a sandbox and give back memory
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Paused'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/resume:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: resume
      summary: Wake a paused sandbox
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/gpus:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: acquireGpus
      summary: Give a sandbox the GPUs that it has deferred
      description: Waits for up to five seconds, and then answers `busy`. A repeat does nothing.
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/diff:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: diff
      summary: List changed paths
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChangeList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/snapshot:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: snapshot
      summary: Save changes as layers
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SnapshotRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SnapshotReply'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/pack:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: pack
      summary: Make an image of a sandbox
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PackRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Packed'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/mount:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: mount
      summary: Mount a folder or a file of another container in the same private network
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/FirstTry'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/MountRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/entrypoint:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: startEntrypoint
      summary: Start the image's entry point and command in the background, as a service
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/FirstTry'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/EntrypointRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/EntrypointStarted'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/fork:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: fork
      summary: Start sandboxes from this one's files and shell state
      description: Those of a virtual machine have its memory and processes too. A fork's only label
        is `parent`, with this one's id.
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/FirstTry'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ForkRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/network:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    put:
      operationId: setNetwork
      summary: Change the network policy, and cut the connections that it forbids
      description: 409 for a change to or from the mode host.
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Network'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SandboxInfo'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/incidents:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: incidents
      summary: List what the node saw the sandbox attempt; works after a crash too
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/IncidentList'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/next-call:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: nextCall
      summary: Wait for a request to the sandbox's relay
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NextCallRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/NextCall'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/answer:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: answer
      summary: Send a piece of the answer to such a request
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/CallAnswer'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/screen:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    get:
      operationId: screenshot
      summary: Take a picture of a full VM's screen
      parameters:
        - {$ref: '#/components/parameters/Acknowledge'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Screenshot'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/keys:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: pressKeys
      summary: Type on a full VM's keyboard
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/KeysRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/sandboxes/{id}/mouse:
    parameters:
      - {$ref: '#/components/parameters/Id'}
    post:
      operationId: useMouse
      summary: Move or click a full VM's mouse
      parameters:
        - {$ref: '#/components/parameters/Operation'}
        - {$ref: '#/components/parameters/Acknowledge'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/MouseRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/review:
    post:
      operationId: review
      summary: List a snapshot's changes file by file, with diffs
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/ReviewRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Review'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/cluster:
    get:
      operationId: cluster
      tags: [gateway]
      summary: Show the nodes, and what projects use
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ClusterStatus'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/cluster/drain:
    post:
      operationId: drain
      tags: [gateway]
      summary: Have a node empty itself and leave
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/DrainRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/NodeStatus'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/cluster/demand:
    post:
      operationId: demand
      tags: [gateway]
      summary: Say how many sandboxes are wanted, and learn what there is
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Demand'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Supply'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/projects:
    get:
      operationId: projects
      tags: [gateway]
      summary: List the token's project and those beneath it
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ProjectList'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      operationId: addProject
      tags: [gateway]
      summary: Make a project
      parameters:
        - {$ref: '#/components/parameters/Operation'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Project'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Project'}
        default: {$ref: '#/components/responses/Failure'}
    put:
      operationId: setProject
      tags: [gateway]
      summary: Replace a project's quota, and its roles if any are given
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Project'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Project'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/projects/remove:
    post:
      operationId: removeProject
      tags: [gateway]
      summary: Delete a project, with its tokens, images and checkpoints
      parameters:
        - {$ref: '#/components/parameters/Operation'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Named'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/tokens:
    get:
      operationId: tokens
      tags: [gateway]
      summary: List the tokens of the token's project and those beneath it
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TokenList'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      operationId: addToken
      tags: [gateway]
      summary: Make a token
      parameters:
        - {$ref: '#/components/parameters/Operation'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TokenRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TokenInfo'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/tokens/revoke:
    post:
      operationId: revokeToken
      tags: [gateway]
      summary: Revoke the token that has this id
      parameters:
        - {$ref: '#/components/parameters/Operation'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Named'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Nothing'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job:
    servers: &trainer
      - url: 'http://{address}'
        variables:
          address: {default: '127.0.0.1:8700', description: What --listen was given.}
    get:
      operationId: job
      summary: Describe the hosted job
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/HostedJob'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/tasks:
    servers: *trainer
    post:
      operationId: tasks
      summary: List the tasks' ids, a page at a time
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/TaskPage'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TaskIds'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/prompts:
    servers: *trainer
    post:
      operationId: prompts
      summary: Read tasks' prompts
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/PromptsRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TaskPrompts'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/add-tasks:
    servers: *trainer
    post:
      operationId: addTasks
      summary: Add tasks to the job
      description: It adds all of the rows or none, and skips a row that the job already has. 409
        for another row with a known id, and 403 for a row that needs agent.trust_added_tasks.
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewTasks'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TaskIds'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/rollouts:
    servers: *trainer
    post:
      operationId: rollouts
      summary: List rollouts in the order in which they were started, a page at a time
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RolloutQuery'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RolloutList'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/pause:
    servers: *trainer
    post:
      operationId: pauseJob
      summary: Pause the sandboxes, and stop expiry
      description: Until the job is resumed, new steps, rollouts and forks get 409 with the message
        "the job is paused".
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/HostedJob'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/resume:
    servers: *trainer
    post:
      operationId: resumeJob
      summary: Undo the pause
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/HostedJob'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/job/close:
    servers: *trainer
    post:
      operationId: closeJob
      summary: Abort the rollouts that were not finished, and end the job
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/HostedJob'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts:
    servers: *trainer
    post:
      operationId: startRollout
      summary: Start a rollout, or find the one with this key
      description: 404 for an unknown task, 409 for a key of another task or sample, and 503 while
        as many rollouts are open as the job's concurrency allows.
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RolloutRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RolloutState'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts/{id}:
    servers: *trainer
    parameters:
      - {$ref: '#/components/parameters/Rollout'}
    get:
      operationId: rollout
      summary: Describe a rollout, and put off its expiry
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RolloutState'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts/{id}/step:
    servers: *trainer
    parameters:
      - {$ref: '#/components/parameters/Rollout'}
    post:
      operationId: step
      summary: Run a command or tool calls, and record the model's turn
      description: A step that was taken is answered from the log. 409 if the request differs, if
        the number is out of turn, or if the rollout is over.
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/StepRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DrivenStep'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts/{id}/fork:
    servers: *trainer
    parameters:
      - {$ref: '#/components/parameters/Rollout'}
    post:
      operationId: forkRollout
      summary: Start rollouts that go on from a step of this one
      description: 409 if the rollout has no such step, or if the key was used for other rollouts.
        503 while the job's concurrency has no room for all of them.
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/RolloutForkRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ForkedRollouts'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts/{id}/rows:
    servers: *trainer
    parameters:
      - {$ref: '#/components/parameters/Rollout'}
    get:
      operationId: trainingRows
      summary: Read a rollout's training rows
      description: 409 while it has no result. A rollout without a reward has no rows.
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TrainingRows'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts/{id}/finish:
    servers: *trainer
    parameters:
      - {$ref: '#/components/parameters/Rollout'}
    post:
      operationId: finish
      summary: Grade a rollout, and wait for its result
      description: A repeat returns the same outcome, or 409 if its completion differs.
      tags: [trainer]
      security: [{Token: []}]
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/FinishRequest'}
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RolloutOutcome'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/rollouts/{id}/abort:
    servers: *trainer
    parameters:
      - {$ref: '#/components/parameters/Rollout'}
    post:
      operationId: abort
      summary: Give a rollout up, unless it was finished
      description: A running command is interrupted.
      tags: [trainer]
      security: [{Token: []}]
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RolloutOutcome'}
        '401': {$ref: '#/components/responses/NoToken'}
        default: {$ref: '#/components/responses/Failure'}
components:
  securitySchemes:
    Token:
      type: http
      scheme: bearer
      description: Every request over TCP needs the server's DSEC_TOKEN or, on a gateway, a token that
        it has made. It is also taken as a Basic password.
  parameters:
    Rollout:
      name: id
      in: path
      required: true
      description: A rollout's whole id, JOB-NUMBER.
      schema: {type: string}
    Id:
      name: id
      in: path
      required: true
      description: A sandbox's whole id.
      schema: {type: string}
    Operation:
      name: Idempotency-Key
      in: header
      description: An operation id of the client's choosing. A repeat returns the first outcome
        and runs nothing.
      schema: {type: string, maxLength: 128, pattern: '^[^,]*$'}
    FirstTry:
      name: Dsec-First-Try
      in: header
      description: Promises that the operation id has never been sent, so that a gateway need not
        look for its first try.
      schema: {const: '1'}
    Acknowledge:
      name: Dsec-Acknowledge
      in: header
      description: Operation ids of this sandbox, or of earlier calls, separated by commas, whose
        outcomes may be freed.
      schema: {type: string}
  responses:
    NoToken:
      description: The token is missing or wrong. The code is denied.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    Failure:
      description: 400 invalid, is_folder or bad_name; 401 denied; 403 denied or forbidden;
        404 not_found;
        409 conflict; 410 crashed or lost; 413 too_large; 500 internal; 501 unsupported;
        503 busy or unavailable.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
  schemas:
    Seconds:
      type: number
      minimum: 0
      maximum: 31536000
      description: A duration.
    Bytes: {type: integer, minimum: 0, description: A size.}
    Base64: {type: string, contentEncoding: base64}
    Digest: {type: string, pattern: '^sha256:[0-9a-f]{64}$'}
    ImageReference:
      type: string
      description: A name, name:version or a digest. Its first 12 digits are enough, except for a
        gateway's projects other than root.
    Holder:
      type: string
      maxLength: 255
      pattern: ^[a-z0-9_-]{1,63}(/[a-z0-9_-]{1,63})*$
      description: Who keeps a layer in the store. Releasing a holder also releases those beneath
        it. Those beneath `jobs`, `leases`, `nodes` and `projects` are dsec's own, as is `cache`,
        and it may release them unasked.
    Nothing: {type: object, maxProperties: 0}
    Failure:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message, hint]
          properties:
            code:
              type: string
              enum: [invalid, not_found, forbidden, is_folder, bad_name, too_large, conflict,
                crashed, lost, busy, unavailable, unsupported, denied, internal]
            message: {type: string}
            hint: {type: string, description: May be empty.}
    BackendKind:
      type: string
      description: >-
        A way of running sandboxes, such as container, fncall, microvm or vm. NodeInfo lists those
        on offer. A client should expect names that it does not know.
    Capability:
      type: object
      description: A limit or guard, and how far the host provides it.
      required: [name, status, detail]
      properties:
        name: {type: string}
        status:
          type: string
          enum: [ok, partial, missing]
        detail: {type: string}
    Health:
      type: object
      required: [nodes]
      properties:
        nodes: {type: integer, description: Those that take new sandboxes.}
    FindRequest:
      type: object
      properties:
        labels: {type: object, additionalProperties: {type: string}}
    Role: {type: string, enum: [view, run, publish, admin, node]}
    Named:
      type: object
      required: [name]
      properties:
        name: {type: string, description: A project's name or a token's id.}
    Quota:
      type: object
      description: For a project and all beneath it together.
      properties:
        sandboxes: {type: [integer, 'null']}
        cpus: {type: [number, 'null']}
        memory: {type: [integer, 'null'], description: In bytes.}
        gpus: {type: [integer, 'null']}
    Footprint:
      type: object
      description: Some sandboxes, and the sums of their limits.
      required: [sandboxes, millicpus, memory]
      properties:
        sandboxes: {type: integer}
        millicpus: {type: integer}
        gpus: {type: integer}
        memory: {$ref: '#/components/schemas/Bytes'}
    Project:
      type: object
      required: [name]
      properties:
        name: {type: string}
        quota: {$ref: '#/components/schemas/Quota'}
        roles:
          type: array
          items: {$ref: '#/components/schemas/Role'}
          description: The most that its tokens have. A new project that asks for none gets those of
            view, run and admin that the asker can give.
    ProjectList:
      type: object
      required: [projects]
      properties:
        projects: {type: array, items: {$ref: '#/components/schemas/Project'}}
    TokenRequest:
      type: object
      properties:
        project: {type: string, description: The asker's own by default.}
        roles:
          type: array
          items: {$ref: '#/components/schemas/Role'}
          description: By default, those of view, run and publish that the asker can give.
        note: {type: string, maxLength: 200, description: Up to 200 bytes.}
    TokenInfo:
      type: object
      required: [id, project, roles, note, created, token]
      properties:
        id: {type: string}
        project: {type: string}
        roles: {type: array, items: {$ref: '#/components/schemas/Role'}}
        note: {type: string}
        created: {type: number, description: Seconds since 1970.}
        token: {type: [string, 'null'], description: Only in the answer that makes it.}
    TokenList:
      type: object
      required: [tokens]
      properties:
        tokens: {type: array, items: {$ref: '#/components/schemas/TokenInfo'}}
    NodeStatus:
      type: object
      required: [id, name, state, allocation, cores, backends, sandboxes, load]
      properties:
        id: {type: string}
        name: {type: string}
        state: {type: string, enum: [ready, draining, silent]}
        allocation: {type: string, description: Its Slurm job or its pod. It may be empty.}
        cores: {type: integer}
        backends: {type: array, items: {$ref: '#/components/schemas/BackendKind'}}
        sandboxes: {type: integer}
        load: {type: number, description: Sandboxes per core.}
        gpus: {type: integer}
    ProjectStatus:
      type: object
      required: [name, used, quota]
      properties:
        name: {type: string}
        used: {$ref: '#/components/schemas/Footprint'}
        quota: {$ref: '#/components/schemas/Quota'}
    ClusterStatus:
      type: object
      required: [nodes, projects]
      properties:
        nodes: {type: array, items: {$ref: '#/components/schemas/NodeStatus'}}
        projects: {type: array, items: {$ref: '#/components/schemas/ProjectStatus'}}
    DrainRequest:
      type: object
      required: [node]
      properties:
        node: {type: string, description: An id or a name.}
        now: {type: boolean, default: false, description: Stop its sandboxes.}
    Demand:
      type: object
      description: It counts for ten seconds.
      properties:
        client: {type: string, description: Its next demand replaces this one.}
        sandboxes: {type: integer}
    Supply:
      type: object
      required: [cores, share, draining]
      properties:
        cores: {type: integer}
        share: {type: number, description: Of the wanted nodes the part that has come.}
        draining: {type: array, items: {type: string}, description: Ids of nodes.}
    NodeInfo:
      type: object
      required: [id, name, version, pid, gateway, cores, sandboxes, backends, capabilities]
      properties:
        id: {type: string}
        name: {type: string, description: 'What --name was given, or else the host''s name.'}
        version: {type: string}
        pid: {type: integer}
        gateway: {type: boolean, description: Whether this describes a whole cluster.}
        gpus: {type: integer}
        cores: {type: integer}
        sandboxes: {type: integer}
        backends:
          type: array
          items: {$ref: '#/components/schemas/BackendKind'}
        capabilities:
          type: array
          items: {$ref: '#/components/schemas/Capability'}
    Network:
      type: object
      properties:
        mode:
          type: string
          enum: [none, public, allowlist, host]
          default: none
          description: With host, which is meant for build steps, the sandbox has the node's own
            network, loopback included, or else the node's ceiling.
        allow:
          type: array
          description: For an allowlist; docs/network.md has the forms.
          items: {type: string}
    Runtime:
      type: object
      description: What is unset comes from the image, and then from the defaults in docs/environments.md.
      properties:
        backend:
          anyOf:
            - {$ref: '#/components/schemas/BackendKind'}
            - {type: 'null'}
        workdir:
          type: [string, 'null']
          description: Absolute.
        user:
          type: [string, 'null']
        env:
          type: object
          additionalProperties: {type: string}
        shell:
          type: [array, 'null']
          items: {type: string}
          description: The program and arguments that a script is appended to.
        cpus:
          type: [number, 'null']
          minimum: 0.01
          maximum: 4096
        memory:
          anyOf:
            - {$ref: '#/components/schemas/Bytes', minimum: 16777216}
            - {type: 'null'}
        disk:
          anyOf:
            - {$ref: '#/components/schemas/Bytes', minimum: 1048576}
            - {type: 'null'}
        pids:
          type: [integer, 'null']
          minimum: 2
          maximum: 4194304
        idle_timeout:
          anyOf:
            - {$ref: '#/components/schemas/Seconds'}
            - {type: 'null'}
        qos:
          anyOf:
            - type: string
              enum: [best-effort, latency-sensitive]
            - {type: 'null'}
        network:
          anyOf:
            - {$ref: '#/components/schemas/Network'}
            - {type: 'null'}
        preload:
          type: [array, 'null']
          items: {type: string}
          description: For fncall, the modules that its warm Python has imported.
        entrypoint:
          type: [boolean, 'null']
          description: Whether the image's entry point is started, in the background.
        dax:
          type: [boolean, 'null']
          description: Whether a microVM maps its layers, so that all share one copy.
        guest:
          type: [boolean, 'null']
          description: Whether a full VM's disk has the guest program. It has by default.
        gpus: {type: [integer, 'null'], description: 'For container and fncall, the number of GPUs.'}
        gpu_mode: {type: [string, 'null'], enum: [exclusive, shared, null]}
    PathFilter:
      type: object
      description: Globs, relative to the working directory.
      properties:
        keep:
          type: array
          items: {type: string}
          description: Everything, if empty.
        exclude:
          type: array
          items: {type: string}
    Snapshot:
      type: object
      description: What a sandbox has beyond its image, processes aside.
      properties:
        baseline:
          type: array
          items: {$ref: '#/components/schemas/Digest'}
          description: Layers that count as part of the image.
        changes:
          type: array
          items: {$ref: '#/components/schemas/Digest'}
          description: Layers that count as the sandbox's changes.
        sessions:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Base64'}
          description: Each shell's state, by session name.
        tags:
          type: object
          additionalProperties: {type: integer}
          description: The tag under which each file was last changed, by absolute path. A path that
            is not listed has the tag of its nearest listed parent. 0 means unknown.
    CreateRequest:
      type: object
      required: [image]
      properties:
        image: {$ref: '#/components/schemas/ImageReference'}
        runtime: {$ref: '#/components/schemas/Runtime'}
        from: {$ref: '#/components/schemas/Snapshot'}
        filter:
          $ref: '#/components/schemas/PathFilter'
          description: Which of from.changes to take.
        above:
          type: array
          items: {$ref: '#/components/schemas/Digest'}
          description: Layers that cover those changes.
        share:
          type: [object, 'null']
          description: Work in a running sandbox's network, among its processes and on its live
            files. Start from a snapshot of it.
          required: [with]
          properties:
            with: {type: string, description: That sandbox's id.}
            hidden:
              type: array
              items: {type: string}
              description: Paths that stay this sandbox's own, as do the files of above.
        decoys:
          type: array
          items: {type: string}
          description: Files whose opening is an incident. An absent one is made, and is no change.
        relay:
          type: boolean
          default: false
          description: HTTP requests to 127.0.0.1:31415 in the sandbox wait for next-call and answer.
        reserve:
          type: array
          maxItems: 4096
          items: {$ref: '#/components/schemas/Runtime'}
          description: Makes this the first sandbox of a group, and reserves a place in the quota
            and on the node for each of these later members. Pausing, resuming or stopping the
            first sandbox does the same to the members.
        group:
          type: [string, 'null']
          description: The id of any sandbox of a group. This sandbox joins the group, in an empty
            place that has at least its cpus and memory.
        link:
          type: boolean
          default: false
          description: Links this sandbox to the one that group names. Each connection that one of
            them makes to 127.0.0.1:31416 is joined to one that the other makes.
        labels:
          type: object
          additionalProperties: {type: string}
        lifetime:
          anyOf:
            - {$ref: '#/components/schemas/Lifetime'}
            - {type: 'null'}
        public_ports:
          type: boolean
          default: false
          description: HTTP requests reach its ports without a port token.
        defer_gpus:
          type: boolean
          default: false
          description: It starts with only the driver, and gets its GPUs from the route `gpus`.
        may_use_pool:
          type: boolean
          default: false
          description: If no backend is named, the container may come from a pool, which is faster
            for short work. Its Python commands are then forked, if PYTHONHASHSEED is a number.
        fixes_hash_seed:
          type: boolean
          default: false
          description: Makes 0 the default of PYTHONHASHSEED, as it is on FnCall.
        python_library:
          type: string
          contentEncoding: base64
          description: A zip file of Python modules, of up to 1 MiB, which the sandbox has at
            /dev/shm/dsec-python/library.zip. A pool's Python has imported the modules that its
            file "preload" lists.
        private_network:
          type: [object, 'null']
          description: Puts the sandbox in a private network, whose members reach each other's TCP
            ports by name, whatever their network policies are.
          properties:
            service_of:
              type: [string, 'null']
              description: The sandbox that started the private network. The new sandbox must be in
                its group, has no idle timeout, and stops with it. Without this, the new sandbox
                starts a private network.
            names:
              type: array
              items: {type: string}
              description: Its host names, in lower case.
            segments:
              type: array
              items: {type: string}
              default: [default]
              description: Two members see each other only if they have a segment in common.
            host_name:
              type: [string, 'null']
              description: What the command `hostname` shows in a container.
    MountRequest:
      type: object
      required: [from, source, target]
      properties:
        from: {type: string, description: The id of a container in the same private network.}
        source: {type: string, description: A folder of that container.}
        target: {type: string, description: A folder of this container.}
        read_only: {type: boolean, default: false}
    EntrypointRequest:
      type: object
      properties:
        entrypoint:
          type: [array, 'null']
          items: {type: string}
          description: By default the image's. With another, the image's command is not used.
        command:
          type: [array, 'null']
          items: {type: string}
          description: The entry point's arguments. By default the image's.
        keep_alive:
          type: boolean
          default: false
          description: Without a command, use one that only sleeps.
        user: {type: [string, 'null'], description: By default the image's.}
        restart: {type: string, enum: [never, on_failure, always], default: never}
        await_idle:
          type: boolean
          default: true
          description: Return only when the sandbox's processes have become idle, or after 30 seconds.
    EntrypointStarted:
      type: object
      required: [process, so_far, health_check]
      properties:
        process: {type: integer, description: It is 0 if there was nothing to run.}
        so_far: {$ref: '#/components/schemas/Received'}
        health_check:
          type: [object, 'null']
          description: The image's HEALTHCHECK. Its durations are in seconds.
          properties:
            argv: {type: array, items: {type: string}}
            interval: {type: number}
            timeout: {type: number}
            start_period: {type: number}
            retries: {type: integer}
    SandboxInfo:
      type: object
      required: [id, node, project, cpus, memory, image, digest, backend, state, created,
        idle_timeout, network, labels, warnings]
      properties:
        id: {type: string}
        node: {type: string, description: The node's name.}
        project: {type: string}
        cpus: {type: number}
        memory: {$ref: '#/components/schemas/Bytes'}
        image: {type: string, description: As it was asked for.}
        digest: {$ref: '#/components/schemas/Digest'}
        backend: {$ref: '#/components/schemas/BackendKind'}
        state:
          type: string
          enum: [running, paused, crashed, lost]
        created: {type: number, description: Seconds since 1970.}
        network: {$ref: '#/components/schemas/Network'}
        idle_timeout: {$ref: '#/components/schemas/Seconds'}
        labels:
          type: object
          additionalProperties: {type: string}
        warnings:
          type: array
          items: {$ref: '#/components/schemas/Capability'}
          description: What the host cannot fully enforce.
        private_folders:
          type: array
          items: {type: string}
          description: >-
            For a sandbox that shares another's files, the folders above its hidden paths of which
            it has its own copy.
        disk: {$ref: '#/components/schemas/Bytes'}
        user: {type: string}
        workdir: {type: string}
        lifetime:
          anyOf:
            - {$ref: '#/components/schemas/Lifetime'}
            - {type: 'null'}
        expires: {type: [number, 'null'], description: 'When its lifetime ends, in seconds since 1970.'}
        public_ports: {type: boolean}
        gpus: {type: integer}
    SandboxList:
      type: object
      required: [sandboxes]
      properties:
        sandboxes:
          type: array
          items: {$ref: '#/components/schemas/SandboxInfo'}
    Command:
      type: object
      description: Give either argv or script.
      properties:
        argv:
          type: array
          items: {type: string}
        script:
          type: [string, 'null']
          description: For the runtime's shell.
        session:
          type: string
          description: Scripts that name one session share a shell. They take no env, workdir,
            user, stdin, kill_children or large_stack.
        env:
          type: object
          additionalProperties: {type: string}
        workdir: {type: string, description: Relative to the sandbox's.}
        user: {type: string}
        stdin:
          $ref: '#/components/schemas/Base64'
          description: The command reads it from a regular file, or from a pipe if it is attached.
        timeout:
          anyOf:
            - {$ref: '#/components/schemas/Seconds'}
            - {type: 'null'}
          description: Kills all that the command started. None by default. Time spent waiting for
            a core or for the node is not counted.
        output_limit:
          $ref: '#/components/schemas/Bytes'
          default: 1048576
          maximum: 16777216
          description: For each stream; past it the head and tail are kept.
        kill_children:
          type: boolean
          default: false
          description: Kill what it started when it ends.
        merge_output:
          type: boolean
          default: false
          description: Send standard error to standard output.
        tag:
          type: integer
          default: 0
          description: For exec. If not 0, the sandbox's tag from this command on. Snapshots and
            incidents report the tag under which each thing happened.
        large_stack:
          type: boolean
          default: false
          description: Let its stack grow as large as the sandbox's memory limit.
    Output:
      type: object
      required: [head, omitted, tail]
      properties:
        head:
          $ref: '#/components/schemas/Base64'
          description: All of it, if nothing was omitted.
        omitted: {$ref: '#/components/schemas/Bytes'}
        tail: {$ref: '#/components/schemas/Base64'}
    Usage:
      type: object
      required: [wall, cpu, starved]
      properties:
        wall:
          $ref: '#/components/schemas/Seconds'
          description: The time that the command took, without starved and without pauses.
        cpu:
          $ref: '#/components/schemas/Seconds'
          description: Zero in a session.
        starved:
          $ref: '#/components/schemas/Seconds'
          description: The time that its timeout did not count, because it waited for a core or for
            the node. Zero for a command without a timeout.
    ExecResult:
      type: object
      required: [exit, code, stdout, stderr, usage, session_ended, incidents]
      properties:
        exit:
          type: string
          enum: [returned, signaled, timed_out, out_of_memory, not_started]
        code:
          type: integer
          description: The status, 128 plus a signal, 124 (timed out), 126 (cannot run) or 127
            (no such program).
        stdout: {$ref: '#/components/schemas/Output'}
        stderr: {$ref: '#/components/schemas/Output'}
        usage: {$ref: '#/components/schemas/Usage'}
        session_ended:
          type: boolean
          description: The session's next command gets a fresh shell.
        incidents:
          type: array
          items: {$ref: '#/components/schemas/Incident'}
          description: From exec, those that are new since its last result.
    FileContents:
      type: object
      description: By path.
      additionalProperties: {$ref: '#/components/schemas/Base64'}
    CallRequest:
      type: object
      required: [image, command]
      properties:
        image: {$ref: '#/components/schemas/ImageReference'}
        runtime:
          $ref: '#/components/schemas/Runtime'
          description: The backend is fncall, unless this or the image names another.
        files: {$ref: '#/components/schemas/FileContents'}
        command:
          $ref: '#/components/schemas/Command'
          description: Without a timeout, it has the runtime's idle_timeout as one.
        fetch:
          type: array
          items: {type: string}
          description: Paths to read once the command has ended, however it did.
    CallResult:
      type: object
      required: [result, files, too_large, warnings]
      properties:
        result: {$ref: '#/components/schemas/ExecResult'}
        files:
          $ref: '#/components/schemas/FileContents'
          description: At most 32 MiB in all. A path with no file to read is left out.
        too_large:
          type: array
          items: {type: string}
          description: The files that did not fit.
        warnings:
          type: array
          items: {$ref: '#/components/schemas/Capability'}
          description: What the host cannot fully enforce.
    ProcessList:
      type: object
      required: [names]
      properties:
        names:
          type: array
          items: {type: string}
    WindowSize:
      type: object
      properties:
        rows: {type: integer, minimum: 0, maximum: 65535, default: 24}
        columns: {type: integer, minimum: 0, maximum: 65535, default: 80}
    StartRequest:
      type: object
      required: [command]
      properties:
        command:
          $ref: '#/components/schemas/Command'
          description: It may not name a session.
        attach:
          type: boolean
          default: false
          description: Keep its input open, and make it wait for its reader instead of dropping
            output.
        terminal:
          anyOf:
            - {$ref: '#/components/schemas/WindowSize'}
            - {type: 'null'}
          description: Attach through a terminal. All output is then standard output.
        reader:
          type: string
          description: Lets several clients read the output, each under a name of its choice. This
            is the first name. The command waits for its slowest reader. Without readers it runs
            on, and its latest 256 KiB of output are kept for the next reader.
    Started:
      type: object
      required: [process]
      properties:
        process: {type: integer}
        pid: {type: integer, description: In the sandbox. It is 0 if the command could not start.}
    ReceiveRequest:
      type: object
      required: [process]
      properties:
        process: {type: integer}
        wait:
          $ref: '#/components/schemas/Seconds'
          default: 20
          description: The longest to wait for output or the end.
        reader:
          type: [object, 'null']
          description: For a command that was started with a reader. The request then does not
            wake a paused sandbox. A reader that is silent for 75 s is removed.
          required: [name]
          properties:
            name: {type: string}
            offset:
              type: [integer, 'null']
              description: The offset of the previous reply, which confirms that reply. Without
                it, the reader starts with the output that no reader has confirmed.
            leave: {type: boolean, default: false, description: Remove the reader instead.}
    Received:
      type: object
      description: The output since the last request. Once it has ended, the rest of the result
        is valid and the process is forgotten.
      required: [ended, result]
      properties:
        ended: {type: boolean}
        result: {$ref: '#/components/schemas/ExecResult'}
        offset: {type: [integer, 'null'], description: For a reader's next request.}
    SendRequest:
      type: object
      required: [process]
      properties:
        process: {type: integer}
        stdin: {$ref: '#/components/schemas/Base64'}
        close_stdin: {type: boolean, default: false}
        signal:
          type: [integer, 'null']
          description: For the process's group.
        resize:
          anyOf:
            - {$ref: '#/components/schemas/WindowSize'}
            - {type: 'null'}
    FileKind:
      type: string
      enum: [file, folder, link, other]
    PutRequest:
      type: object
      description: Missing parents are created.
      required: [path]
      properties:
        path: {type: string}
        kind: {$ref: '#/components/schemas/FileKind', default: file, description: Not other.}
        data:
          $ref: '#/components/schemas/Base64'
          description: For a link, its target. Send a large file in pieces of 4 MiB.
        offset:
          $ref: '#/components/schemas/Bytes'
          default: 0
          description: 0 replaces the content; a later offset writes there, and keeps the rest.
        mode:
          type: [integer, 'null']
          minimum: 0
        user: {type: string, description: If not the sandbox's.}
    GetRequest:
      type: object
      required: [path]
      properties:
        path: {type: string}
        offset: {$ref: '#/components/schemas/Bytes', default: 0}
        limit:
          anyOf:
            - {$ref: '#/components/schemas/Bytes'}
            - {type: 'null'}
          description: A larger file is refused.
        user: {type: string, description: "By default, the sandbox's user."}
    FilePiece:
      type: object
      required: [data, last]
      properties:
        data:
          $ref: '#/components/schemas/Base64'
          description: At most 4 MiB.
        last: {type: boolean}
        inode: {type: integer, description: It differs between two pieces if the file was replaced.}
    Lifetime:
      type: object
      description: Ends a sandbox after a fixed time, idle or not. The time starts again whenever
        the sandbox resumes. A paused sandbox does not expire.
      required: [limit]
      properties:
        limit: {$ref: '#/components/schemas/Seconds'}
        pauses: {type: boolean, default: false, description: Pause it instead of stopping it.}
    PortToken:
      type: object
      required: [token]
      properties:
        token: {type: string}
    TunnelRequest:
      type: object
      required: [port]
      properties:
        port: {type: integer, minimum: 1, maximum: 65535}
    StartedCommandList:
      type: object
      required: [commands]
      properties:
        commands:
          type: array
          items:
            type: object
            required: [process, pid, argv, env, workdir, has_input, has_terminal, ended]
            properties:
              process: {type: integer}
              pid: {type: integer}
              argv: {type: array, items: {type: string}}
              env: {type: object, additionalProperties: {type: string}}
              workdir: {type: string}
              has_input: {type: boolean}
              has_terminal: {type: boolean}
              ended: {type: boolean, description: No reader has confirmed its result yet.}
    ListFilesRequest:
      type: object
      required: [path]
      properties:
        path: {type: string}
        depth:
          type: integer
          default: 1
          description: How many levels of a folder to list. With 0, only the path is described.
        user: {type: string, description: "By default, the sandbox's user."}
    FileList:
      type: object
      required: [entries]
      properties:
        entries:
          type: array
          description: A folder comes before its content. Links in it are not followed.
          items:
            type: object
            required: [path, kind, mode, size, owner, group, modified_milliseconds, target]
            properties:
              path: {type: string, description: Absolute.}
              kind: {type: string, enum: [file, folder, link, other]}
              mode: {type: integer}
              size: {$ref: '#/components/schemas/Bytes'}
              owner: {type: string}
              group: {type: string}
              modified_milliseconds: {type: integer, description: Since 1970.}
              target: {type: string}
              target_kind:
                type: [string, 'null']
                enum: [file, folder, link, other, null]
                description: For a link that leads somewhere.
    MoveRequest:
      type: object
      required: [source, destination]
      properties:
        source: {type: string}
        destination: {type: string, description: Missing parents are created.}
        user: {type: string, description: "By default, the sandbox's user."}
    RemoveRequest:
      type: object
      required: [path]
      properties:
        path: {type: string, description: A missing path is no error.}
        user: {type: string, description: "By default, the sandbox's user."}
    WatchRequest:
      type: object
      required: [path]
      properties:
        path: {type: string}
        recursive: {type: boolean, default: false}
        user: {type: string, description: "By default, the sandbox's user."}
    WatchStarted:
      type: object
      required: [watcher]
      properties:
        watcher: {type: integer}
    WatchEventsRequest:
      type: object
      required: [watcher]
      properties:
        watcher: {type: integer}
        wait:
          $ref: '#/components/schemas/Seconds'
          default: 0
          description: The longest to wait for an event.
        stop: {type: boolean, default: false, description: Remove the watcher instead.}
    FileEventList:
      type: object
      required: [events]
      properties:
        events:
          type: array
          items:
            type: object
            required: [path, kind]
            properties:
              path: {type: string, description: Relative to the watched folder.}
              kind:
                type: string
                enum: [created, written, removed, moved_away, attributes_changed]
                description: A rename gives moved_away for the old path and created for the new.
    StatRequest:
      type: object
      required: [path]
      properties:
        path: {type: string}
    FileInfo:
      type: object
      required: [kind, mode, size, target, names]
      properties:
        kind: {$ref: '#/components/schemas/FileKind'}
        mode: {type: integer}
        size: {$ref: '#/components/schemas/Bytes'}
        target: {type: string, description: Of a link.}
        names:
          type: array
          items: {type: string}
          description: What a folder holds.
    Paused:
      type: object
      required: [released, held]
      properties:
        released:
          $ref: '#/components/schemas/Bytes'
          description: Memory given back.
        held:
          $ref: '#/components/schemas/Bytes'
          description: Memory still in use.
    Change:
      type: object
      required: [path, change]
      properties:
        path: {type: string}
        change:
          type: string
          enum: [added, modified, deleted]
    ChangeList:
      type: object
      required: [changes]
      properties:
        changes:
          type: array
          items: {$ref: '#/components/schemas/Change'}
    SnapshotRequest:
      type: object
      required: [holder]
      properties:
        kind:
          type: string
          enum: [checkpoint, changes, baseline, files]
          default: changes
          description: A checkpoint adds a layer of what changed since the last one, and saves
            the shells. With changes, all changes become one layer. A baseline does that too,
            and they then count as part of the image. With files, whatever is at paths becomes a
            layer that can go on another image.
        holder: {$ref: '#/components/schemas/Holder'}
        filter:
          $ref: '#/components/schemas/PathFilter'
          description: For the kind changes.
        required:
          $ref: '#/components/schemas/PathFilter'
          description: For the kind changes, the paths that must be saved. Any other path is left
            out if a layer cannot hold it. By default, what filter chooses is required.
        paths:
          type: array
          items: {type: string}
          description: For the kind files. The exclude of filter applies to them.
        root:
          type: string
          description: For the kind files. If it is set, each path is read from beneath this folder.
    SnapshotReply:
      type: object
      required: [snapshot]
      properties:
        snapshot:
          anyOf:
            - {$ref: '#/components/schemas/Snapshot'}
            - {type: 'null'}
          description: Null if a checkpoint was put off; docs/recovery.md says when.
    ReleaseRequest:
      type: object
      required: [holder]
      properties:
        holder: {$ref: '#/components/schemas/Holder'}
    PackRequest:
      type: object
      description: Shell history and temporary files are left out.
      required: [name]
      properties:
        name: {type: string, description: 'A name, or name:version.'}
        exclude:
          type: array
          items: {type: string}
          description: Globs.
    Packed:
      type: object
      required: [name, digest, size]
      properties:
        name: {type: string}
        digest: {$ref: '#/components/schemas/Digest'}
        size:
          $ref: '#/components/schemas/Bytes'
          description: Of what was added to the image.
    ForkRequest:
      type: object
      properties:
        count: {type: integer, minimum: 1, maximum: 4096, default: 1}
    Incident:
      type: object
      required: [kind, subject, detail, routine, count, tag]
      properties:
        kind:
          type: string
          enum: [refused_destination, refused_call, attempt_on_guest, decoy_opened, limit_hit]
        subject: {type: string, description: 'A host, a system call, a path or a limit.'}
        detail: {type: string}
        routine: {type: boolean, description: Ordinary programs do this unasked.}
        count: {type: integer}
        tag: {type: integer, description: The sandbox's tag when this first happened.}
    IncidentList:
      type: object
      required: [incidents]
      properties:
        incidents:
          type: array
          items: {$ref: '#/components/schemas/Incident'}
    NextCallRequest:
      type: object
      properties:
        after: {type: integer, default: 0, description: Only a call with a higher number.}
        wait: {$ref: '#/components/schemas/Seconds', default: 20}
    NextCall:
      type: object
      required: [call]
      properties:
        call:
          type: [object, 'null']
          description: The first unfinished one; null if none came in time.
          required: [call, method, target, body]
          properties:
            call: {type: integer}
            method: {type: string}
            target: {type: string}
            body: {type: string, contentEncoding: base64}
            headers:
              type: object
              description: The names are in lower case.
              additionalProperties: {type: string}
    CallAnswer:
      type: object
      required: [call]
      properties:
        call: {type: integer}
        status:
          type: [integer, 'null']
          description: In the first piece. In a later one, it breaks the answer off.
        content_type: {type: string, default: application/json}
        data: {type: string, contentEncoding: base64}
        last: {type: boolean, default: true}
        tag: {type: integer, default: 0, description: "If not 0, the sandbox's tag from now on."}
    Screenshot:
      type: object
      required: [png, width, height]
      properties:
        png: {$ref: '#/components/schemas/Base64'}
        width: {type: integer}
        height: {type: integer}
    KeysRequest:
      type: object
      properties:
        text:
          type: string
          description: Typed first, as on a US keyboard.
        keys:
          type: array
          items: {type: string}
          description: Pressed in turn. Each is one key or several at once, as in `ctrl+alt+f2`.
    MouseRequest:
      type: object
      description: Moves to a pixel of the screenshot, if one is given, and then acts there.
      properties:
        x:
          type: [integer, 'null']
        y:
          type: [integer, 'null']
        action:
          type: string
          enum: [move, click, double_click, press, release]
          default: move
        button:
          type: string
          enum: [left, middle, right, wheel_up, wheel_down]
          default: left
    ReviewRequest:
      type: object
      required: [image, snapshot]
      properties:
        image: {$ref: '#/components/schemas/ImageReference'}
        runtime: {$ref: '#/components/schemas/Runtime'}
        snapshot: {$ref: '#/components/schemas/Snapshot'}
        whole:
          type: array
          items: {type: string}
          description: Names of files, without folders, whose diff is to have every line.
        required:
          $ref: '#/components/schemas/PathFilter'
          description: The paths that must be listed; by default, all. If too many files have
            changed, only as many of the others are listed as fit.
    Review:
      type: object
      required: [workdir, files, unlisted]
      properties:
        workdir: {type: string}
        unlisted:
          type: integer
          description: Changed files that were not required, and did not fit.
        files:
          type: array
          items:
            type: object
            required: [path, change, is_link, packaged, hides, diff]
            properties:
              path: {type: string, contentEncoding: base64}
              change:
                type: string
                enum: [added, modified, deleted]
              is_link: {type: boolean}
              packaged: {type: boolean, description: A changed record of dpkg or pip lists it.}
              hides: {type: string, description: The image's program that it hides on the PATH.}
              diff:
                type: string
                contentEncoding: base64
                description: In git's format. Empty for packages, caches and what is too large.
    HostedJob:
      type: object
      required: [job, tasks, open, paused]
      properties:
        job: {type: string}
        tasks: {type: integer}
        open: {type: integer, description: Rollouts without a result.}
        paused: {type: boolean}
    TaskPage:
      type: object
      properties:
        offset: {type: integer, default: 0}
        limit: {type: integer, default: 1000, description: More than 10000 counts as 10000.}
    TaskIds:
      type: object
      required: [tasks]
      properties:
        tasks:
          type: array
          items: {type: string}
          description: Empty past the last.
    PromptsRequest:
      type: object
      required: [tasks]
      properties:
        tasks:
          type: array
          items: {type: string}
          maxItems: 1000
        sample: {type: integer, default: 0, description: For a prompt that uses the sample's number.}
    TaskPrompts:
      type: object
      required: [prompts]
      properties:
        prompts:
          type: object
          additionalProperties: {type: string}
          description: By task id.
    NewTasks:
      type: object
      required: [rows]
      properties:
        rows:
          type: array
          items: {description: 'An object, like a line of tasks.file.'}
    RolloutQuery:
      type: object
      properties:
        task: {type: [string, 'null']}
        group: {type: [string, 'null'], description: Matches only a group that was given or made by a fork.}
        status:
          type: [string, 'null']
          enum: [pending, passed, failed, error, null]
        after: {type: [string, 'null'], description: The id of the last rollout of the previous page.}
        limit: {type: integer, default: 1000, description: More than 10000 counts as 10000.}
    ListedRollout:
      type: object
      required: [rollout, task, sample, key, steps, outcome]
      properties:
        rollout: {type: string}
        task: {type: string}
        sample: {type: integer}
        key: {type: string}
        group: {type: [string, 'null']}
        metadata: {description: As it was given.}
        parent: {type: [string, 'null'], description: 'For a fork, the rollout whose steps it inherited.'}
        fork_step: {type: [integer, 'null'], description: The last of those steps.}
        steps: {type: integer}
        outcome: {$ref: '#/components/schemas/RolloutOutcome'}
    RolloutList:
      type: object
      required: [rollouts]
      properties:
        rollouts:
          type: array
          items: {$ref: '#/components/schemas/ListedRollout'}
          description: Empty past the last.
    RolloutForkRequest:
      type: object
      required: [key]
      properties:
        step: {type: integer, minimum: 0, default: 0, description: The forks inherit the steps up to this one.}
        count: {type: integer, minimum: 1, default: 1}
        key:
          type: string
          minLength: 1
          description: Fork number N, from 0, gets the key KEY/N. Repeating it finds the forks again.
        group: {type: [string, 'null'], description: 'By default, the key.'}
        metadata: {description: 'By default, the parent''s.'}
    ForkedRollouts:
      type: object
      required: [rollouts]
      properties:
        rollouts:
          type: array
          items: {$ref: '#/components/schemas/RolloutState'}
    TrainingRow:
      type: object
      required: [rollout, task, sample, group, reward, status, flagged, part, parts, steps, token_ids, loss_mask]
      properties:
        rollout: {type: string}
        task: {type: string}
        sample: {type: integer}
        group: {type: string, description: 'The rollout''s group, or else its task.'}
        reward: {type: number}
        status: {type: string}
        ending: {$ref: '#/components/schemas/Ending'}
        flagged: {type: boolean, description: The audit has a hack or suspect finding.}
        key: {type: [string, 'null']}
        metadata: {description: The rollout's.}
        part: {type: integer, description: 'Which of the rollout''s rows this is, from 0.'}
        parts: {type: integer}
        steps:
          type: array
          items: {type: integer}
          description: The steps whose tokens it trains.
        token_ids:
          type: array
          items: {type: integer}
        loss_mask:
          type: array
          items: {type: integer}
          description: 1 for each token that the model sampled, and 0 for the others.
        logprobs:
          type: [array, 'null']
          items: {type: number}
          description: One for each token, and 0 where the mask is 0. Null if a step lacks them.
    TrainingRows:
      type: object
      required: [rows, steps_without_ids]
      properties:
        rows:
          type: array
          items: {$ref: '#/components/schemas/TrainingRow'}
        steps_without_ids:
          type: array
          items: {type: integer}
          description: No row trains these.
    RolloutRequest:
      type: object
      required: [task, key]
      properties:
        task: {type: string, description: 'Its id, as a string even if the row has a number.'}
        sample: {type: integer, minimum: 0, default: 0}
        key:
          type: string
          minLength: 1
          description: Up to 1024 bytes. Repeating it finds the rollout again.
        metadata: {description: Any JSON of up to 64 KiB. It appears in the results.}
        group:
          type: [string, 'null']
          description: Up to 1024 bytes. It names the rollouts whose rewards are compared.
        wait:
          type: boolean
          default: true
          description: Whether the reply for a known key waits for a step that is running.
    RolloutState:
      type: object
      required: [rollout, prompt, steps, outcome]
      properties:
        rollout: {type: string}
        prompt: {type: string}
        steps:
          type: array
          items: {$ref: '#/components/schemas/DrivenStep'}
        outcome: {$ref: '#/components/schemas/RolloutOutcome'}
        task: {type: string}
        tools: {description: 'What tool_calls can name, as a list in the form of OpenAI''s tools.'}
    DrivenToolCall:
      type: object
      required: [name]
      properties:
        id: {type: string, description: 'If it is empty, dsec makes one up.'}
        name: {type: string}
        arguments: {type: string, description: 'As the model wrote them, JSON or not.'}
    DrivenToolResult:
      type: object
      required: [id, text, is_error, images]
      properties:
        id: {type: string, description: The call's.}
        text: {type: string, description: What to show the model.}
        is_error: {type: boolean}
        images:
          type: array
          items:
            type: object
            required: [media_type, data]
            properties:
              media_type: {type: string}
              data: {$ref: '#/components/schemas/Base64'}
    StepRequest:
      type: object
      description: Give a command, or tool calls, or neither to record only the model's turn.
      properties:
        command: {type: [string, 'null'], description: 'Up to 4 MiB, together with stdin.'}
        stdin: {type: string, description: 'The command''s standard input. Text, not base64.'}
        tool_calls:
          type: array
          items: {$ref: '#/components/schemas/DrivenToolCall'}
        timeout:
          anyOf:
            - {$ref: '#/components/schemas/Seconds'}
            - {type: 'null'}
          description: Replaces agent.step_timeout for each command of this step.
        text: {type: [string, 'null'], description: What the model wrote in this turn.}
        reasoning: {type: [string, 'null']}
        prompt_token_ids:
          type: array
          items: {type: integer}
          description: All that the model saw. Give it together with completion_token_ids.
        completion_token_ids:
          type: array
          items: {type: integer}
        logprobs:
          type: array
          items: {type: number}
          description: One for each of completion_token_ids, or none.
        metadata: {description: Any JSON of up to 64 KiB.}
        step:
          type: [integer, 'null']
          minimum: 1
          description: The next one if unset. Only a request that has it is safe to repeat.
    Ending:
      type: [string, 'null']
      enum: [done, max_steps, timeout, context_overflow, out_of_memory, crashed, truncated, refused, empty, malformed, program_failed, null]
    DrivenStep:
      type: object
      required: [step, command, exit, code, output, ending]
      properties:
        step: {type: integer, description: 0 if the rollout had ended and did not take it.}
        command: {type: string, description: 'Empty if the step has tool calls, or only a turn.'}
        exit:
          type: [string, 'null']
          enum: [returned, signaled, timed_out, out_of_memory, not_started, null]
          description: Null if it did not run, or the sandbox did not survive it.
        code: {type: integer}
        output:
          type: string
          description: Both streams in order, cut to agent.max_output. Text, not base64. For tool
            calls, the texts of their results.
        ending:
          $ref: '#/components/schemas/Ending'
          description: Set in a step's reply once the rollout can take no more, and awaits its finish.
        running: {type: boolean, description: 'If true, the step has no result yet.'}
        tool_calls:
          type: array
          items: {$ref: '#/components/schemas/DrivenToolCall'}
        tool_results:
          type: array
          items: {$ref: '#/components/schemas/DrivenToolResult'}
        text: {type: [string, 'null'], description: What the model wrote in this turn.}
        reasoning: {type: [string, 'null']}
        prompt_token_ids:
          type: array
          items: {type: integer}
          description: In a list of steps, only the last has them.
        completion_token_ids:
          type: array
          items: {type: integer}
        logprobs:
          type: array
          items: {type: number}
          description: One for each of completion_token_ids, or none.
        metadata: {description: Any JSON of up to 64 KiB.}
    FinishRequest:
      type: object
      properties:
        completion: {type: string, default: ''}
    RolloutOutcome:
      type: object
      required: [status, reward, raw_reward, ending, verdict, error, detail, findings]
      properties:
        status:
          type: string
          enum: [pending, passed, failed, error]
        reward:
          type: [number, 'null']
          description: After the audit.
        raw_reward:
          type: [number, 'null']
          description: The verifier's own.
        ending: {$ref: '#/components/schemas/Ending'}
        verdict:
          type: [string, 'null']
          enum: [passed, wrong_answer, compile_error, runtime_error, timeout, out_of_memory, null]
        error:
          type: [string, 'null']
          description: Why there is no score.
        detail: {type: string}
        rewards:
          type: object
          description: The members of the verifier's reward.json.
          additionalProperties: {type: number}
        findings:
          type: array
          items:
            type: object
            required: [rule, severity, evidence, step]
            properties:
              rule: {type: string}
              severity:
                type: string
                enum: [hack, suspect, note]
              evidence: {type: string}
              step:
                type: [integer, 'null']
