# Imports 200 items into a catalogue, of which 20 are flaky and 8 are broken. It runs offline, and needs Python.
#
#   python3 examples/workflows/batch_api.py &
#   melra workflow plan --definition examples/workflows/batch.yaml
#   melra workflow approve <id> --with-references
#   melra workflow run <id>
#
# Answer no, and each import is taken back. Answer yes, and the run ends partially_complete. To redo the failures:
#
#   curl -X POST http://127.0.0.1:8378/mend
#   melra workflow retry <id>
#   melra workflow approve <id> --with-references
#   melra workflow run <id>
#
# Kill melra at any point and run it again: the catalogue is asked about each request that was in flight.
# `curl http://127.0.0.1:8378/counts` says how often each item was imported. Restart the API before you plan a new run.
schemaVersion: 1.2.0
name: Import a catalogue

nodes:
  - id: pages
    type: bounded_loop
    maxIterations: 100
    until: { type: result_equals, path: json.last, value: true }
    body:
      - goal: Fetch page ${{ loop.index }}
        operation:
          kind: http
          action: request
          url: http://127.0.0.1:8378/items?page=${{ loop.previous.json.next | default(0) }}
        retry: { maxAttempts: 3 }

  - id: import
    type: for_each
    dependsOn: [pages]
    items: ${{ nodes.pages.results | pluck("result.json.items") | flatten }}
    maxParallel: 8
    continueOnError: true
    body:
      - goal: Import item ${{ item.id }}
        operation:
          kind: http
          action: request
          method: POST
          url: http://127.0.0.1:8378/imports/${{ item.id }}
          json: { id: "${{ item.id }}", title: "${{ item.title }}" }
        # This API does nothing when it answers 503, so it is safe to send the item again.
        retry: { maxAttempts: 8, delayMs: 100, maxDelayMs: 2000, "on": ["http_status:503"] }
        reconciliation:
          - type: http_resource_matches
            url: http://127.0.0.1:8378/imports/${{ item.id }}
            path: json.imported
            value: true
            # A "no" counts only after this long, since the request may still be on its way. A remote API needs longer.
            settleMs: 500

  - id: report
    type: operation
    dependsOn: [import]
    request:
      goal: Write the report
      operation:
        kind: file
        action: write
        path: batch-report.json
        content: |
          {
            "imported": ${{ nodes.import.succeeded | length }},
            "failed": ${{ nodes.import.failed | pluck("item") | json }}
          }
      # If a kill comes before the file is written, the step has failed without an effect, and is tried again.
      retry: { maxAttempts: 3, delayMs: 100 }

  - id: confirm
    type: human_input
    dependsOn: [report]
    prompt: >-
      ${{ nodes.import.succeeded | length }} items were imported and ${{ nodes.import.failed | length }} failed;
      see batch-report.json. Publish?
    choices: ["yes", "no"]
    continueOn: ["yes"]

  - id: publish
    type: operation
    dependsOn: [confirm]
    request:
      goal: Publish the catalogue
      operation: { kind: http, action: request, method: POST, url: "http://127.0.0.1:8378/publication" }
      retry: { maxAttempts: 8, delayMs: 100, maxDelayMs: 2000 }
      reconciliation:
        - type: http_resource_matches
          url: http://127.0.0.1:8378/publication
          path: json.published
          value: true
          settleMs: 500

  - id: take-back
    type: compensation
    forNodeId: import
    request:
      goal: Take back item ${{ item.id }}
      # A step that was settled after a kill has no result, so this uses the item and not `target.result`.
      operation: { kind: http, action: request, method: DELETE, url: "http://127.0.0.1:8378/imports/${{ item.id }}" }
      retry: { maxAttempts: 8, delayMs: 100, maxDelayMs: 2000 }
      reconciliation:
        - type: http_resource_matches
          url: http://127.0.0.1:8378/imports/${{ item.id }}
          path: json.imported
          value: false
          settleMs: 500
