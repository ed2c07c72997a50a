# Logs in to a local shop, places an order, downloads the invoice and checks its hash. Needs Node.js and a browser.
#
#   node examples/workflows/order-site.js 8377 10000 &
#   export MELRA_BROWSER_PROFILE=$HOME/.melra-browser
#   melra workflow plan --definition examples/workflows/order.yaml --param reference=A1 --param 'password=open sesame'
#   melra workflow approve <id> --with-references
#   melra workflow run <id>
#
# The shop takes ten seconds over the order. Kill melra meanwhile, and run the last line again: the shop is asked
# whether it has the order, no second one is sent, and a new browser, still logged in, fetches the invoice.
schemaVersion: 1.1.0
name: Order
params:
  reference:
    description: A name for this order, by which the shop can be asked about it
  password:
    description: The shop's password

nodes:
  - id: open
    type: operation
    request:
      goal: Open the shop
      operation: { kind: browser, action: navigate, url: "http://127.0.0.1:8377/login" }

  - id: login
    type: operation
    dependsOn: [open]
    request:
      goal: Log in
      operation:
        kind: browser
        action: fill_form
        url: http://127.0.0.1:8377/login
        fields:
          - { target: { role: textbox, name: User }, value: ana }
          - { target: { role: textbox, name: Password }, value: "${{ params.password }}" }
        target: { role: button, name: Log in }
      requiredEvidence:
        - { type: url_matches, pattern: "*/order" }

  - id: order
    type: operation
    dependsOn: [login]
    request:
      goal: Place the order
      operation:
        kind: browser
        action: fill_form
        url: http://127.0.0.1:8377/order
        fields:
          - { target: { role: textbox, name: Reference }, value: "${{ params.reference }}" }
          - { target: { role: textbox, name: Item }, value: Teapot }
        target: { role: button, name: Place order }
      requiredEvidence:
        - { type: page_contains, text: Order placed }
      reconciliation:
        - type: http_resource_matches
          url: http://127.0.0.1:8377/status/${{ params.reference }}
          path: json.placed
          value: true

  - id: status
    type: operation
    dependsOn: [order]
    request:
      goal: Ask the shop for the invoice's hash
      operation: { kind: http, action: request, url: "http://127.0.0.1:8377/status/${{ params.reference }}" }

  # After a kill there is no page to go on with, so this step names its own.
  - id: revisit
    type: operation
    dependsOn: [status]
    request:
      goal: Open the order
      operation: { kind: browser, action: navigate, url: "http://127.0.0.1:8377/order/${{ params.reference }}" }
      requiredEvidence:
        - { type: page_contains, text: Order placed }

  - id: invoice
    type: operation
    dependsOn: [revisit]
    request:
      goal: Download the invoice
      operation:
        kind: browser
        action: download
        url: http://127.0.0.1:8377/order/${{ params.reference }}
        target: { role: link, name: Invoice }
      requiredEvidence:
        - { type: result_equals, path: sha256, value: "${{ nodes.status.result.json.sha256 }}" }
