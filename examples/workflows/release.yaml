# A release that needs one approval. It runs offline, in the folder release/ of the workspace, and needs Node.js.
#
#   melra workflow plan --definition examples/workflows/release.yaml --param version=1.2.0
#   melra workflow approve <id> --with-references
#   melra workflow run <id>
#
# Answer no to see the staging rolled back. Plan it with --param readyAfter=99 to see a failed poll roll back
# the publication, the staging and the build, in that order.
schemaVersion: 1.1.0
name: Release
params:
  version:
    description: The version to release
  readyAfter:
    description: How many polls the pretend service takes to come up
    default: 3
budget:
  maxDurationMs: 600000

nodes:
  - id: build
    type: operation
    request:
      goal: Build the artifact, and print its path and the checks that it needs
      operation:
        kind: terminal
        action: run
        command: node
        args:
          - -e
          - |
            const fs = require('fs'), version = process.argv[1], artifact = `release/build/app-${version}.txt`;
            fs.mkdirSync('release/build', { recursive: true });
            fs.writeFileSync(artifact, `app ${version}\n`);
            console.log(JSON.stringify({ artifact, checks: Array.from({ length: 50 }, (_, n) => `check-${n + 1}`) }));
          - --
          - ${{ params.version }}
      requiredEvidence:
        - { type: exit_code, value: 0 }
      reconciliation:
        - type: file_exists
          path: release/build/app-${{ params.version }}.txt

  - id: checks
    type: for_each
    dependsOn: [build]
    items: ${{ nodes.build.result.json.checks }}
    maxParallel: 10
    body:
      - goal: Run ${{ item }} on the artifact
        operation:
          kind: terminal
          action: run
          command: cat
          args: ["${{ nodes.build.result.json.artifact }}"]
        requiredEvidence:
          - { type: result_contains, path: stdout, value: "app ${{ params.version }}" }

  - id: stage
    type: operation
    dependsOn: [checks]
    request:
      goal: Stage the artifact
      operation:
        kind: file
        action: move
        path: ${{ nodes.build.result.json.artifact }}
        destination: release/staged/app-${{ params.version }}.txt

  - id: confirm
    type: human_input
    dependsOn: [stage]
    prompt: All checks passed. Publish ${{ params.version }}?
    choices: ["yes", "no"]
    continueOn: ["yes"]

  - id: publish
    type: operation
    dependsOn: [confirm]
    request:
      goal: Point the service at the staged artifact
      operation:
        kind: file
        action: write
        path: release/live-${{ params.version }}.txt
        content: ${{ nodes.stage.result.destination }}

  - id: poll
    type: bounded_loop
    dependsOn: [publish]
    maxIterations: 5
    delayMs: 200
    until: { type: result_equals, path: json.ready, value: true }
    body:
      - goal: Ask the pretend service whether it is ready
        operation:
          kind: terminal
          action: run
          command: node
          args:
            - -e
            - |
              const fs = require('fs'), log = `release/build/polls-${process.argv[1]}`;
              fs.appendFileSync(log, '.');
              console.log(JSON.stringify({ ready: fs.statSync(log).size >= Number(process.argv[2]) }));
            - --
            - ${{ params.version }}
            - ${{ params.readyAfter }}
        requiredEvidence:
          - { type: exit_code, value: 0 }

  - id: released
    type: checkpoint
    dependsOn: [poll]

  - id: unpublish
    type: compensation
    forNodeId: publish
    request:
      goal: Take the release off the service
      operation: { kind: file, action: delete, path: "release/live-${{ params.version }}.txt" }

  - id: unstage
    type: compensation
    forNodeId: stage
    request:
      goal: Put the artifact back
      operation:
        kind: file
        action: move
        path: release/staged/app-${{ params.version }}.txt
        destination: ${{ nodes.build.result.json.artifact }}

  - id: clean
    type: compensation
    forNodeId: build
    request:
      goal: Remove the build
      operation: { kind: file, action: delete, path: release/build, recursive: true }
