version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  except:
    # The services bear Gardener's own word, "actuator".
    - SERVICE_SUFFIX
    # One request file works for all four operations, and one reader for every reply.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
