openapi: 3.0.3
info:
  title: ledger
  version: "1"
  description: |
    Account balances that change once for each operation, however often it is retried.
    Retry a 503, a 500 or a broken connection with the same key, never with a new one.
    The bearer token decides the tenant and the roles. What belongs to another tenant behaves as missing.
security:
  - token: []

paths:
  /v1/accounts/{id}:
    parameters:
      - $ref: "#/components/parameters/AccountID"
    put:
      operationId: openAccount
      summary: Open an account at balance 0. Needs the role write.
      responses:
        "201": { $ref: "#/components/responses/Account" }
        "200": { $ref: "#/components/responses/Account" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unavailable" }
    get:
      operationId: getAccount
      summary: Read an account.
      responses:
        "200": { $ref: "#/components/responses/Account" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": { $ref: "#/components/responses/NotFound" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/accounts/{id}/changes:
    parameters:
      - $ref: "#/components/parameters/AccountID"
    post:
      operationId: changeBalance
      summary: Credit or debit an account, once for the key. Needs the role write.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Change" }
            example: { delta: 30 }
      responses:
        "201": { $ref: "#/components/responses/Applied" }
        "200": { $ref: "#/components/responses/Replayed" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "410": { $ref: "#/components/responses/Erased" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Refused" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/operations/{key}:
    get:
      operationId: getOperation
      summary: Read what is stored for an idempotency key or a Kafka command's message ID.
      parameters:
        - { name: key, in: path, required: true, schema: { $ref: "#/components/schemas/Key" }, example: pay-1 }
      responses:
        "200":
          description: The result of a change, or the intent that an approval made.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Applied"
                  - $ref: "#/components/schemas/Intent"
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404":
          description: Nothing is stored yet. The operation may be in flight, so retry it with the same key.
          content: &problem
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
        "410": { $ref: "#/components/responses/Erased" }
        "422": { $ref: "#/components/responses/Refused" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/intents:
    post:
      operationId: approveIntent
      summary: Approve one change for somebody else to execute. Needs the role approve.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/AccountChange"
                - type: object
                  properties:
                    executor:
                      description: The name of the token that alone may execute the intent. No control characters.
                      type: string
                      minLength: 1
                      maxLength: 255
                    expires_at:
                      description: From this time, within 100 years of now, a first execution is refused as intent_expired.
                      type: string
                      format: date-time
                    expires_in:
                      description: The same in seconds from the first approval. Give one of the two, or neither for an intent that never expires.
                      type: integer
                      minimum: 1
                      maximum: 3153600000
            example: { account_id: acc-1, delta: 30 }
      responses:
        "201":
          description: The new intent.
          content: &intent
            application/json:
              schema: { $ref: "#/components/schemas/Intent" }
          links:
            read:
              operationId: getIntent
              parameters: { id: $response.body#/id }
            execute:
              operationId: executeIntent
              parameters: { id: $response.body#/id }
              requestBody: { account_id: $response.body#/account_id, delta: $response.body#/delta }
        "200":
          description: A repeat. The body is the first answer's.
          headers: &replayed
            Idempotent-Replayed: { required: true, schema: { type: string, enum: ["true"] } }
          content: *intent
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "409": { $ref: "#/components/responses/Conflict" }
        "410": { $ref: "#/components/responses/Erased" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/intents/{id}:
    parameters:
      - $ref: "#/components/parameters/IntentID"
    get:
      operationId: getIntent
      summary: Read an intent.
      responses:
        "200":
          description: The intent, with its result once executed. With no result, an execution may still be in flight.
          content: *intent
        "401": { $ref: "#/components/responses/Unauthorized" }
        "404": { $ref: "#/components/responses/NotFound" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/intents/{id}/execute:
    parameters:
      - $ref: "#/components/parameters/IntentID"
    post:
      operationId: executeIntent
      summary: Apply an approved change, once for the intent. Needs the role execute.
      description: The body must repeat what was approved. Any Idempotency-Key is ignored. An intent that expired before its first execution gets 422.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/AccountChange" }
            example: { account_id: acc-1, delta: 30 }
      responses:
        "201": { $ref: "#/components/responses/Applied" }
        "200": { $ref: "#/components/responses/Replayed" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "410": { $ref: "#/components/responses/Erased" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "422": { $ref: "#/components/responses/Refused" }
        "500": { $ref: "#/components/responses/Failed" }
        "503": { $ref: "#/components/responses/Unavailable" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer }

  parameters:
    AccountID: { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/Name" }, example: acc-1 }
    IntentID: { name: id, in: path, required: true, schema: { type: string, format: uuid } }
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: Made once for an operation and repeated on every retry. It may be quoted or bare.
      schema: { $ref: "#/components/schemas/Key" }

  responses:
    Account:
      description: The account.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Account" }
    Applied:
      description: This request applied the change.
      content: &applied
        application/json:
          schema: { $ref: "#/components/schemas/Applied" }
    Replayed:
      description: A repeat. Nothing changed, and the body is the first answer's.
      headers: *replayed
      content: *applied
    Refused:
      description: The ledger said no. That is final for this key or intent, and repeats get the same answer.
      headers:
        Idempotent-Replayed: { schema: { type: string, enum: ["true"] } }
      content:
        application/problem+json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Problem"
              - $ref: "#/components/schemas/Refusal"
    BadRequest:
      description: The request is malformed. Nothing is stored, so its key can be used again.
      content: *problem
    Unauthorized:
      description: The token is missing or unknown.
      headers:
        WWW-Authenticate: { required: true, schema: { type: string } }
      content: *problem
    Forbidden:
      description: The token lacks the role, or the intent names another executor.
      content: *problem
    NotFound:
      description: The tenant has no such thing, or the path names nothing.
      content: *problem
    Conflict:
      description: The key was used for other content, or the intent approves other content. Nothing changed.
      content: *problem
    Erased:
      description: The key was used before, and an operator has erased its answer. Nothing changed.
      content: *problem
    TooLarge:
      description: The body is over 1 MiB, as sent or decompressed.
      content: *problem
    Failed:
      description: The server failed. Retry with the same key.
      content: *problem
    Unavailable:
      description: The database is busy or unreachable. With the outcome unknown, the operation may have happened. Retry with the same key.
      headers:
        Retry-After: { required: true, schema: { type: integer } }
        Location: { description: Where to look for an unknown outcome., schema: { type: string } }
      content: *problem

  schemas:
    Name: { type: string, minLength: 1, maxLength: 255, description: "Up to 255 bytes of UTF-8, with no NUL." }
    Key: { type: string, minLength: 1, maxLength: 1024, description: "Up to 1,024 bytes of UTF-8, with no NUL." }
    Amount: { type: integer, format: int64, description: Minor units. }

    Change:
      type: object
      description: Unknown members are ignored. No name may repeat, and nesting is limited to 64 levels.
      required: [delta]
      properties:
        delta:
          description: A non-zero whole number of minor units that fits 64 bits. 30, 30.0, 3e1 and "30" are the same.
          oneOf:
            - { type: integer, format: int64, not: { enum: [0] } }
            - { type: string, pattern: "^-?[1-9][0-9]*$" }
        payout_to: { type: string, minLength: 1, maxLength: 1024, description: Where to pay a debit out to. No control characters. }
    AccountChange:
      allOf:
        - $ref: "#/components/schemas/Change"
        - type: object
          required: [account_id]
          properties:
            account_id:
              oneOf:
                - $ref: "#/components/schemas/Name"
                - { type: integer, description: Taken as its digits. }

    Account:
      type: object
      required: [tenant, account_id, balance, version]
      additionalProperties: false
      properties:
        tenant: { $ref: "#/components/schemas/Name" }
        account_id: { $ref: "#/components/schemas/Name" }
        balance: { $ref: "#/components/schemas/Amount" }
        version: { type: integer, format: int64, minimum: 0, description: The number of changes applied. }
    Applied:
      type: object
      description: The value of the change's event. The balance is the one just after the change.
      required: [message_id, tenant, account_id, delta, balance, version]
      properties:
        message_id: { $ref: "#/components/schemas/Key" }
        tenant: { $ref: "#/components/schemas/Name" }
        account_id: { $ref: "#/components/schemas/Name" }
        delta: { $ref: "#/components/schemas/Amount" }
        balance: { $ref: "#/components/schemas/Amount" }
        version: { type: integer, format: int64, minimum: 1 }
        payout_to: { type: string }
    Refusal:
      type: object
      required: [message_id, tenant, account_id, delta, reason]
      properties:
        message_id: { $ref: "#/components/schemas/Key" }
        tenant: { $ref: "#/components/schemas/Name" }
        account_id: { $ref: "#/components/schemas/Name" }
        delta: { $ref: "#/components/schemas/Amount" }
        balance: { $ref: "#/components/schemas/Amount" }
        reason: { type: string, enum: [account_missing, insufficient_funds, overflow, intent_expired] }
    Intent:
      type: object
      required: [id, account_id, delta]
      additionalProperties: false
      properties:
        id: { type: string, format: uuid }
        account_id: { $ref: "#/components/schemas/Name" }
        delta: { $ref: "#/components/schemas/Amount" }
        payout_to: { type: string }
        executor: { $ref: "#/components/schemas/Name" }
        expires_at: { type: string, format: date-time }
        result:
          oneOf:
            - $ref: "#/components/schemas/Applied"
            - $ref: "#/components/schemas/Refusal"
    Problem:
      type: object
      required: [title, status, detail]
      properties:
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        outcome: { type: string, enum: [refused, conflict, rolled_back, unknown] }
        key: { type: string, description: The operation's identity. }
        location: { type: string }
