# Copy this outside the repository, fill it in and apply it. The workers' own manifests hold no secret.
apiVersion: v1
kind: Secret
metadata:
  name: stepmill-redis
stringData:
  STEPMILL_REDIS_URL: "rediss://:PASSWORD@HOST:6379/0"
---
apiVersion: v1
kind: Secret
metadata:
  name: stepmill-providers
stringData:
  OPENAI_API_KEY: ""
---
apiVersion: v1
kind: Secret
metadata:
  name: stepmill-flower
stringData:
  # user:password. Flower refuses to start while it is empty.
  STEPMILL_FLOWER_AUTH: ""
