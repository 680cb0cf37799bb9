apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: stepmill-worker
spec:
  scaleTargetRef: {name: stepmill-worker}
  # The workers publish the backlog, so one must stay.
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(stepmill_backlog_jobs)
        # One replica for each worker's worth of slots.
        threshold: "256"
