# For `trowel serve --config`. Every field is optional, and these are the defaults.

# More calls at once are refused with RESOURCE_EXHAUSTED. The last quarter is not for periodic calls and dry runs.
maxCalls: 1024
# The most resident memory that this replica takes. Calls for which there is no room wait their turn.
memoryBudget: 512Mi
# After this a call starts no more cloud writes, and asks to be called again.
callBudget: 10m
# A wait that shows no progress for longer is reported as a failure.
waitLimit: 5m
cloudRequestTimeout: 60s
# How long after Trowel has lost sight of a create the cloud may still carry it out.
lateWriteLimit: 3m
# How long the cloud's reads may miss a resource that exists.
staleReadLimit: 15s
# How many requests this replica may have under way at one endpoint: with one credential, and with all.
maxRequestsPerCredential: 64
maxRequestsPerEndpoint: 256
# How many requests plans, drift checks and inventories together may have under way at all services of one host.
maxDryRunRequests: 32
# How many credentials keep their token, for each cloud. The least recently used one goes first.
maxTokens: 4096

# These replace the URLs that go with a region, sovereign clouds' included, and AWS_ENDPOINT_URL.
aws:
  # ec2: https://ec2.{region}.amazonaws.com
  # iam: https://iam.amazonaws.com
  # sts: https://sts.{region}.amazonaws.com
  # elb: https://elasticloadbalancing.{region}.amazonaws.com
  # elbv2: https://elasticloadbalancing.{region}.amazonaws.com
  # efs: https://elasticfilesystem.{region}.amazonaws.com
azure:
  # resourceManager: https://management.azure.com
  # login: https://login.microsoftonline.com

openstack:
  # The release of Gardener's Go extension that runs beside Trowel. Without it, each cluster keeps the form that it has.
  # goExtension: v1.50

workers:
  # Migrate stores and removes the machine objects itself, as before Gardener v1.82.
  olderMigrate: false
  # Gardener's version, if the Clusters do not state it.
  # gardenerVersion: v1.150
